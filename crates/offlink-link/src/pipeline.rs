//! The stages of a link, and the loop that repeats them until the output agrees with what was assumed of it.

use std::path::Path;

use anyhow::{Context, Result, bail};
use offlink_core::registration::RegistrationObject;
use offlink_core::{
    EmbeddedModule, HostLink, HostResolution, Inode, InputObject, InputPaths, Inputs, LinkProduct,
    LinkRequest, LinkerArguments, ObjectDeviceCode, ObjectId, Session, StandaloneModule, Toolchains,
    UnsupportedLink, Verification,
};
use offlink_jobs::cleanup::CleanupGuard;
use offlink_jobs::process::Command;

use crate::device_link::DeviceLink;
use crate::host_link::{HostLinker, list_trace_options, read_linked_objects};
use crate::slurm::{self, Cluster};
use crate::verify::verify_output;

/// Maximum number of host links: the first, plus retries for mispredicted archive extraction, roots, ICF and table order.
const MAX_HOST_LINK_COUNT: usize = 5;

/// If it fails, other than as [`UnsupportedLink`], there is no output.
pub fn link(session: &Session, toolchains: &'static Toolchains, request: &LinkRequest) -> Result<()> {
    let arguments = request.host.parse_arguments();
    let paths = InputPaths::search(&arguments)?;
    let inode = Inode::from_path(&arguments.output);
    let is_also_input = inode.is_some() && paths.list_files().any(|path| Inode::from_path(path) == inode);
    let is_removable = !is_also_input && !arguments.has_stream_output();
    let guard = is_removable.then(|| CleanupGuard::for_file(&arguments.output)).flatten();

    let cluster = Cluster::attach(session, request);
    let result = run_stages(session, toolchains, request, &arguments, &paths, &cluster);
    cluster.cancel_tasks();
    // An input that changes during a link may cause any error.
    let result = result.or_else(|error| session.arena.ensure_unchanged().and(Err(error)));
    if result.as_ref().err().is_none_or(|error| error.is::<UnsupportedLink>()) {
        guard.into_iter().for_each(CleanupGuard::cancel_cleanup);
        session.report.save_record(&session.cache, &arguments.output);
    }
    let _ = session.cache.finish_writing();
    result
}

fn run_stages(
    session: &Session,
    toolchains: &'static Toolchains,
    request: &LinkRequest,
    arguments: &LinkerArguments,
    paths: &InputPaths,
    cluster: &Cluster,
) -> Result<()> {
    let (report, flavor) = (&session.report, request.host.flavor);
    let (mut inputs, mut resolution) = resolve_inputs(session, toolchains, request, arguments, paths)?;
    let mut host = HostLinker::new(session, &request.host, arguments);

    for _ in 0..MAX_HOST_LINK_COUNT {
        let device = DeviceLink::run(session, request, arguments, &inputs, &mut resolution)?;
        cluster.cancel_tasks();
        if request.host.product == LinkProduct::Images {
            return device.write_images();
        }
        let registration = report.time_stage("tables", || device.write_registration(&inputs, &resolution))?;
        let object = registration.object.as_ref();
        if let Some(object) = object.filter(|_| request.host.product == LinkProduct::RegistrationObject) {
            device.print_diagnostics(&registration.diagnostics);
            return write_registration_object(session, object, &arguments.output);
        }
        let trace_options = list_trace_options(flavor, &inputs, &resolution.candidate_objects);
        let trace = report.time_stage("host-link", || host.run_traced(object, trace_options))?;

        let library_count = inputs.list_shared_libraries().count();
        let read_trace =
            || read_linked_objects(session, flavor, &mut inputs, &trace, &resolution.linked_objects);
        resolution.linked_objects = report.time_stage("confirm", read_trace)?;
        let has_new_libraries = library_count < inputs.list_shared_libraries().count();
        let output = host.open_output()?;
        let is_valid =
            || device.is_valid_for_resolution(&inputs, &mut resolution, has_new_libraries, output.as_ref());
        if !report.time_stage("roots", is_valid)? {
            continue;
        }
        let verification = report.time_stage("verify", || verify_output(output, &device, &registration));
        if matches!(verification, Ok(Verification::Passed) | Err(_)) {
            device.print_diagnostics(&registration.diagnostics);
        }
        let path = arguments.output.display();
        match verification.with_context(|| format!("{path} failed its check after the host link"))? {
            Verification::FoldedHandles(error) => host.disable_icf().ok_or(error)?,
            Verification::SectionOrder(orders) => resolution.section_orders = orders,
            Verification::Passed => return host.finish(object, &request.device_linkers),
        }
    }
    bail!("the host linker loads different objects in each of {MAX_HOST_LINK_COUNT} runs")
}

/// Joins the objects if a toolchain's own program has written some of them.
fn write_registration_object(session: &Session, object: &RegistrationObject, output: &Path) -> Result<()> {
    match &object.paths[..] {
        [path] => Ok(fs_err::write(output, fs_err::read(path)?)?),
        paths => session
            .prepare_command(Command::new("ld").args(["-r", "-o"]).arg(output).args(paths))?
            .run()
            .map(drop),
    }
}

/// Does the device half of a link, for what that leaves in the cache.
pub fn serve_as_slurm_task(toolchains: &'static Toolchains) -> Result<()> {
    let (settings, request) = slurm::receive_task(toolchains)?;
    let directory = CleanupGuard::create_temporary_directory()?;
    let session = Session::new(settings, None, directory.path())?;
    let arguments = request.host.parse_arguments();
    let paths = InputPaths::search(&arguments)?;
    let (inputs, mut resolution) = resolve_inputs(&session, toolchains, &request, &arguments, &paths)?;
    DeviceLink::run(&session, &request, &arguments, &inputs, &mut resolution)?;
    let _ = session.cache.finish_writing();
    Ok(())
}

fn resolve_inputs<'data>(
    session: &'data Session,
    toolchains: &'static Toolchains,
    request: &LinkRequest,
    arguments: &LinkerArguments,
    paths: &InputPaths,
) -> Result<(Inputs<'data>, HostResolution)> {
    let Session { arena, report, .. } = session;
    let mut inputs = report.time_stage("inputs", || Inputs::open(arena, toolchains, paths))?;
    let standalone_objects = add_compiled_sources(&request.host, &mut inputs)?;
    let linked_objects =
        report.time_stage("resolve", || request.predict_linked_objects(arguments, &inputs))?;
    Ok((inputs, HostResolution { linked_objects, standalone_objects, ..HostResolution::default() }))
}

/// Gives the compiler's temporary files the names of their sources, and returns an object for the standalone modules of each.
fn add_compiled_sources(host: &HostLink, inputs: &mut Inputs) -> Result<Vec<ObjectId>> {
    for (path, name) in &host.source_names {
        let ids = inputs.find_file(path).map(|file| inputs.files[file].object_ids());
        ids.into_iter().flatten().for_each(|id| inputs.objects[id].name = name.clone());
    }
    let mut code_by_source = indexmap::IndexMap::<String, ObjectDeviceCode>::new();
    for &StandaloneModule { ref path, language, ref target, ref triple, is_self_registering } in
        &host.standalone_modules
    {
        let source = host.source_names.iter().find(|(output, _)| output == path);
        let name = source.map_or(path.display().to_string(), |(_, name)| name.clone());
        let code = code_by_source.entry(name).or_default();
        let data = inputs.arena.map_file(path)?.bytes();
        // The bundler leaves an empty file for an object that has no code for a target.
        if !data.is_empty() {
            let (target, triple, data) = (target.clone(), triple.clone(), data.into());
            let (features, build_options) = Default::default();
            code.add_module(EmbeddedModule { language, target, triple, features, build_options, data });
            code.is_self_registering |= is_self_registering;
        }
    }
    let objects = code_by_source.into_iter().map(|(name, code)| InputObject::from_device_code(name, code));
    Ok(objects.map(|object| inputs.objects.push_and_get_key(object)).collect())
}
