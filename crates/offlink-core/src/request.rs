//! A link that a driver requests, and what can be known of it without running it.

use anyhow::Result;
use itertools::Itertools;
use offlink_formats::target::Language;
use offlink_jobs::arena::Arena;
use offlink_jobs::machine::choose_reader_thread_count;

use crate::device_link::{DeviceLinker, HostLink};
use crate::input::{DeviceCodeReader, InputObject, InputPaths, Inputs, LinkerArguments, ObjectSet};
use crate::resolve::predict_linked_objects;

pub struct LinkRequest {
    pub host: HostLink,
    /// More than one if, for example, the link has both SYCL and OpenMP code.
    pub device_linkers: Vec<Box<dyn DeviceLinker>>,
}

impl LinkRequest {
    pub fn predict_linked_objects(&self, arguments: &LinkerArguments, inputs: &Inputs) -> Result<ObjectSet> {
        let languages = inputs.objects.iter().flat_map(|object| &object.device_code.languages).unique();
        let pairs = languages.cartesian_product(&self.device_linkers);
        let symbols = pairs.filter_map(|(&language, linker)| linker.list_runtime_symbols(language));
        predict_linked_objects(inputs, arguments, self.host.flavor, &symbols.flatten().collect_vec())
    }

    /// Whether this link must do something about the device code of `object`, which is one of `linked`.
    pub fn needs_device_link(&self, inputs: &Inputs, linked: &ObjectSet, object: &InputObject) -> bool {
        let is_done = |&language: &Language| {
            !self.links_language(language)
                && linked.iter().any(|&id| inputs[id].device_code.linked_language == Some(language))
        };
        let languages = &object.device_code.languages;
        object.has_device_code() && (languages.is_empty() || !languages.iter().all(is_done))
    }

    pub fn links_language(&self, language: Language) -> bool {
        self.device_linkers.iter().any(|linker| linker.list_runtime_symbols(language).is_some())
    }

    /// Whether an input that can be read, linked or not, satisfies `predicate`.
    pub fn has_object(
        &self,
        reader: &'static dyn DeviceCodeReader,
        predicate: fn(&InputObject) -> bool,
    ) -> bool {
        let (paths, arena) = (InputPaths::search(&self.host.parse_arguments()), Arena::default());
        paths
            .and_then(|paths| open_before_link(&arena, reader, &paths))
            .is_ok_and(|inputs| inputs.objects.iter().any(predicate))
    }

    /// Returns the name of the first linked object that needs a device link. The linker reports an input that is unreadable.
    pub fn find_device_code(&self, reader: &'static dyn DeviceCodeReader) -> Option<String> {
        let (arguments, arena) = (self.host.parse_arguments(), Arena::default());
        let inputs = open_before_link(&arena, reader, &InputPaths::search(&arguments).ok()?).ok()?;
        inputs.objects.iter().find(|object| object.has_device_code())?;
        let linked = self.predict_linked_objects(&arguments, &inputs).ok()?;
        let mut objects = linked.iter().map(|&id| &inputs[id]);
        Some(objects.find(|object| self.needs_device_link(&inputs, &linked, object))?.name.clone())
    }
}

/// It has its own threads, because the link that follows has yet to say how many it may use.
pub fn open_before_link<'data>(
    arena: &'data Arena,
    reader: &'static dyn DeviceCodeReader,
    paths: &InputPaths,
) -> Result<Inputs<'data>> {
    let thread_count = choose_reader_thread_count(paths.list_files());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build()?;
    pool.install(|| Inputs::open(arena, reader, paths))
}
