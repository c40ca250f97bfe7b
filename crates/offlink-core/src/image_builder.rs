//! Builds the images of one toolchain: the cache lookup, the limit on memory, and the statistics.

use anyhow::Result;
use itertools::Itertools;
use offlink_jobs::key::Digest;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::command::Fingerprint;
use crate::input::InputObject;
use crate::limitation::Limitation;
use crate::report::{DeadKernel, UnitDigests, UnitRecord};
use crate::session::Session;

/// Maximum number of modules in memory. Targets are built in batches that stay near this limit.
const MAX_LOADED_MODULE_COUNT: usize = 4_000;

/// Builds the image of one target. `'session` is for an image that has been spilled to disk.
pub trait ImageBuilder<'session>: Sync + Sized {
    type Image: Send;

    fn count_modules(&self) -> usize;

    /// A hit skips every job of this target.
    fn find_cached_image(&self, session: &Session) -> Option<Self::Image>;

    /// Passes each phase of all `builders` to [`crate::run_jobs`] at once, so that they share the cores.
    fn run_phases(session: &'session Session, builders: &[&Self]) -> Result<Vec<Self::Image>>;

    fn describe_image(&self, image: &mut Self::Image) -> ImageRecord;
}

/// What the statistics and `offlink explain` show of one target.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ImageRecord {
    pub image_count: usize,
    pub kernel_count: usize,
    /// A whole-program link has a record in `units`, and is not counted here.
    pub unit_count: usize,
    pub units: Vec<UnitRecord>,
    pub dead_kernels: Vec<DeadKernel>,
    pub limitation: Option<Limitation>,
}

pub fn build_images<'session, B: ImageBuilder<'session>>(
    session: &'session Session,
    builders: &[B],
) -> Result<Vec<B::Image>> {
    session.report.time_stage("images", || {
        let cached: Vec<_> = builders.par_iter().map(|builder| builder.find_cached_image(session)).collect();
        let missing = cached.iter().positions(Option::is_none).map(|index| &builders[index]).collect_vec();
        let module_count = missing.iter().map(|builder| builder.count_modules()).fold(1, usize::max);
        let mut built = Vec::new();
        for batch in missing.chunks(MAX_LOADED_MODULE_COUNT.div_ceil(module_count)) {
            session.arena.release_all_pages();
            built.extend(B::run_phases(session, batch)?);
        }
        let mut built = built.into_iter();
        let mut images = cached.into_iter().filter_map(|image| image.or_else(|| built.next())).collect_vec();
        for (builder, image) in builders.iter().zip(&mut images) {
            builder.describe_image(image).report(session);
        }
        Ok(images)
    })
}

impl ImageRecord {
    pub fn report(self, session: &Session) {
        self.limitation.into_iter().for_each(|limitation| session.report.add_limitation(limitation));
        let mut record = session.report.lock_record();
        record.counts.images += self.image_count;
        record.counts.kernels += self.kernel_count;
        record.counts.units += self.unit_count;
        record.units.extend(self.units);
        record.dead_kernels.extend(self.dead_kernels);
    }
}

/// `objects` starts with that of the unit's primary module. Unless it shares a job, `unit` is its job's fingerprint.
pub fn describe_unit(
    target: &impl ToString,
    objects: &[&InputObject],
    kernels: impl IntoIterator<Item: ToString>,
    [toolchain, unit]: [Fingerprint; 2],
    root_symbols_digest: Digest,
    merge_reason: Option<&String>,
) -> UnitRecord {
    let (toolchain_digest, cache_key) = (toolchain.digest, unit.digest);
    UnitRecord {
        target: target.to_string(),
        kernels: kernels.into_iter().map(|name| name.to_string()).collect(),
        files: objects.iter().map(|object| object.name.clone()).collect(),
        source: objects.first().map_or(String::new(), |object| object.find_source_name()),
        job_key: cache_key,
        digests: UnitDigests { toolchain_digest, root_symbols_digest, cache_key },
        merge_reason: merge_reason.cloned(),
        miss_reason: None,
    }
}
