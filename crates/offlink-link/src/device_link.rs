//! The device half of a link, over all of its toolchains: from the linked objects to the registration object.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use bstr::BString;
use itertools::Itertools;
use offlink_core::registration::{RegistrationObject, RegistrationWriter};
use offlink_core::{
    DeviceLinkInput, DeviceLinkOutput, Diagnostic, HostResolution, InputObject, Inputs, LinkProduct,
    LinkRequest, LinkerArguments, Liveness, ObjectSet, Session, find_candidate_objects, unsupported,
};
use offlink_formats::elf::Elf;
use offlink_jobs::mapping::Mapping;

pub struct DeviceLink<'a> {
    session: &'a Session,
    request: &'a LinkRequest,
    arguments: &'a LinkerArguments,
    /// Those that the images were made of.
    objects: ObjectSet,
    pub outputs: Vec<DeviceLinkOutput<'a>>,
}

#[derive(Default)]
pub struct Registration {
    pub object: Option<RegistrationObject>,
    /// The name of every entry in the objects that the link is expected to load.
    pub known_entries: BTreeSet<BString>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'a> DeviceLink<'a> {
    pub fn run(
        session: &'a Session,
        request: &'a LinkRequest,
        arguments: &'a LinkerArguments,
        inputs: &Inputs,
        resolution: &mut HostResolution,
    ) -> Result<Self> {
        session.report.reset_images();
        resolution.candidate_objects = find_candidate_objects(inputs, &resolution.linked_objects);
        let objects = select_device_objects(inputs, resolution);
        let link = Self { session, request, arguments, objects, outputs: Vec::new() };
        let (input, linkers) = (link.create_input(inputs, resolution), &request.device_linkers);
        // Only the toolchain that made an object has the tools and the runtime for its device code.
        let is_images_only = request.host.product == LinkProduct::Images;
        for object in input.list_device_objects() {
            object.ensure_supported()?;
            let mut languages = object.device_code.languages.iter();
            if let Some(language) = languages.find(|&&language| !request.links_language(language))
                && !is_images_only
                && request.needs_device_link(inputs, &resolution.linked_objects, object)
            {
                let reason = "which this command line does not link";
                return Err(unsupported!("{} has {language} device code, {reason}", object.name));
            }
        }
        let linkers = linkers.iter().filter(|_| !link.objects.is_empty() || is_images_only);
        let outputs = linkers.map(|linker| linker.link_device_code(session, &input));
        Ok(Self { outputs: outputs.flatten_ok().try_collect()?, ..link })
    }

    fn create_input<'b>(&'b self, inputs: &'b Inputs, resolution: &'b HostResolution) -> DeviceLinkInput<'b> {
        let Self { request, arguments, objects, .. } = self;
        DeviceLinkInput { host: &request.host, arguments, inputs, resolution, device_objects: objects }
    }

    pub fn write_registration(&self, inputs: &Inputs, resolution: &HostResolution) -> Result<Registration> {
        let entries = resolution.linked_objects.iter().flat_map(|&id| &inputs[id].device_code.entries);
        let known_entries = entries.map(|entry| entry.name.clone()).collect();
        let is_required = self.request.host.product == LinkProduct::RegistrationObject;
        if self.outputs.is_empty() && !is_required {
            return Ok(Registration { known_entries, ..Registration::default() });
        }
        let unknown_host = || unsupported!("offlink writes tables for x86-64 and AArch64 hosts only");
        let cpu = self.request.host.cpu.ok_or_else(unknown_host)?;
        let mut writer = RegistrationWriter::new(self.session, cpu);
        let input = self.create_input(inputs, resolution);
        self.outputs.iter().try_for_each(|output| output.images.write_registration(&input, &mut writer))?;
        let diagnostics = std::mem::take(&mut writer.diagnostics);
        let object = (is_required || !writer.is_empty()).then(|| writer.finish()).transpose()?;
        Ok(Registration { object, known_entries, diagnostics })
    }

    pub fn write_images(&self) -> Result<()> {
        let [output] = &self.outputs[..] else { bail!("a fat binary needs device code of one language") };
        self.print_diagnostics(&[]);
        output.images.write_images(self.session, &self.arguments.output)
    }

    /// Whether the images are also right for the objects that the host linker did load, and for the roots of its `output`.
    /// Roots that were missed are added to `resolution`.
    pub fn is_valid_for_resolution(
        &self,
        inputs: &Inputs,
        resolution: &mut HostResolution,
        has_new_libraries: bool,
        output: Option<&Mapping>,
    ) -> Result<bool> {
        let objects = select_device_objects(inputs, resolution);
        let depends_on_load_order = self.outputs.iter().any(|output| output.depends_on_load_order);
        if objects != self.objects || depends_on_load_order && objects.iter().ne(&self.objects) {
            return Ok(false);
        }
        let output = output.map(|output| Elf::parse(output.bytes())).transpose()?;
        let HostResolution { linked_objects, candidate_objects, .. } = resolution;
        let is_covered = !has_new_libraries && linked_objects.is_subset(candidate_objects);
        candidate_objects.clone_from(linked_objects);
        let analyses = self.outputs.iter().filter_map(|output| output.images.liveness());
        for assumed @ Liveness { rules, .. } in analyses.filter(|liveness| liveness.may_remove_kernels()) {
            let analyze = |resolution: &_| self.create_input(inputs, resolution).analyze_liveness(rules);
            let mut reanalyzed = (!is_covered).then(|| analyze(resolution)).transpose()?;
            while let Some(output) = &output
                && let roots = reanalyzed.as_ref().unwrap_or(assumed).find_missed_roots(output)?
                && !roots.is_empty()
            {
                resolution.output_roots.extend(roots);
                reanalyzed = Some(analyze(resolution)?);
            }
            if reanalyzed.is_some_and(|liveness| !liveness.confirms(assumed)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn print_diagnostics(&self, others: &[Diagnostic]) {
        self.outputs.iter().flat_map(|output| &output.diagnostics).chain(others).for_each(Diagnostic::print);
    }
}

/// Empty if there is no device code, whatever entries there are: the program then runs on the host.
fn select_device_objects(inputs: &Inputs, resolution: &HostResolution) -> ObjectSet {
    let all = || resolution.linked_objects.iter().chain(&resolution.standalone_objects).copied();
    let has_code = all().any(|id| inputs[id].has_device_code());
    let is_device_object = |object: &InputObject| {
        object.has_device_code()
            || object.device_code.has_foreign_code
            || !object.device_code.entries.is_empty()
    };
    all().filter(|&id| has_code && is_device_object(&inputs[id])).collect()
}
