use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use offlink_formats::compression::Method;
use offlink_formats::names::demangle;
use offlink_inspect::contents::{self, Contents, Kernel, Variable};
use offlink_inspect::tables::{self, HostTable};
use offlink_inspect::{Format, Image, InputFile};
use offlink_jobs::arena::Arena;
use rayon::prelude::*;
use serde::Serialize;

use super::output::{escape_controls, format_optional, format_size, format_variant, row, write_table};

/// `docs/inspecting.md` has the schema. Fields may be added without a new version.
const SCHEMA_VERSION: u32 = 1;

/// Show the images, kernels and variables of any object, archive, program, library, wheel or directory
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offlink inspect libfoo.so\n  \
                        offlink inspect --kernels --arch sm_90 --name gemm --sort size libfoo.so")]
pub struct Options {
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// List each image
    #[arg(short, long)]
    images: bool,
    /// List each kernel, with its resources
    #[arg(short, long)]
    kernels: bool,
    /// List each variable
    #[arg(short, long)]
    variables: bool,
    #[command(flatten)]
    filter: ImageFilter,
    /// Only the kernels and variables whose name, mangled or not, contains this text
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// The order of each list [default: the file's]
    #[arg(long)]
    sort: Option<SortOrder>,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ImageFilter {
    /// Only the images for these architectures, such as sm_90 or gfx90a
    #[arg(long, value_delimiter = ',')]
    arch: Vec<String>,
    /// Only the images of these languages
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = ["openmp", "cuda", "hip", "sycl", "gcc"])]
    language: Vec<String>,
}

impl ImageFilter {
    pub fn accepts(&self, image: &Image) -> bool {
        let (target, language) = (image.target(), format_optional(image.language));
        let is_target = |name: &String| target == name || target.split(':').next() == Some(name);
        (self.arch.is_empty() || self.arch.iter().any(is_target))
            && (self.language.is_empty()
                || self.language.iter().any(|name| language.eq_ignore_ascii_case(name)))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SortOrder {
    /// The largest first
    Size,
    Name,
}

/// A name and a size.
type SortKey<'item> = (&'item String, Option<u64>);

#[derive(Serialize)]
struct JsonDocument {
    version: u32,
    files: Vec<FileInfo>,
}

#[derive(Serialize)]
struct FileInfo {
    name: String,
    images: Vec<ImageInfo>,
    tables: Vec<HostTable>,
}

#[derive(Serialize)]
struct ImageInfo {
    #[serde(skip)]
    file_name: String,
    #[serde(skip)]
    target: String,
    language: Option<String>,
    triple: String,
    architecture: String,
    format: Format,
    section: String,
    size: u64,
    stored_size: u64,
    compression: Option<Method>,
    kernels: Vec<Symbol<Kernel>>,
    variables: Vec<Symbol<Variable>>,
}

#[derive(Serialize)]
struct Symbol<T> {
    demangled: String,
    #[serde(skip)]
    size: Option<u64>,
    #[serde(flatten)]
    item: T,
}

impl Options {
    pub fn run(self, out: &mut dyn Write) -> Result<()> {
        start_reader_threads(&self.files)?;
        let read_files = |path: &PathBuf| -> Result<Vec<FileInfo>> {
            offlink_inspect::open(&Arena::default(), path)?
                .par_iter()
                .map(|file| self.read_file(file))
                .collect()
        };
        if self.json {
            let files = self.files.iter().map(read_files).flatten_ok().try_collect()?;
            let document = JsonDocument { version: SCHEMA_VERSION, files };
            serde_json::to_writer(&mut *out, &document).map_err(io::Error::from)?;
            return Ok(writeln!(out)?);
        }
        for path in &self.files {
            let files = read_files(path)?;
            let images = files.iter().flat_map(|file| &file.images).collect_vec();
            let remark = if images.is_empty() { describe_absence(path)? } else { String::new() };
            writeln!(out, "{}", escape_controls(&format!("{}:{remark}", path.display())))?;
            self.write_lists(out, &images)?;
            if !(self.images || self.kernels || self.variables) {
                self.write_summary(out, &images)?;
                write_host_tables(out, &files)?;
            }
        }
        Ok(())
    }

    fn read_file(&self, file: &InputFile) -> Result<FileInfo> {
        let read_image = |image: Image| {
            let Contents { kernels, variables } = contents::read(&image, false)?;
            Ok(ImageInfo {
                file_name: file.name.clone(),
                target: image.target().to_owned(),
                language: image.language.map(|language| language.to_string()),
                format: image.format(),
                size: image.size(),
                stored_size: if image.compression.is_some() { image.stored_size } else { image.size() },
                compression: image.compression,
                kernels: self
                    .select_symbols(kernels, self.kernels, |kernel| (&kernel.name, kernel.code_size)),
                variables: self
                    .select_symbols(variables, self.variables, |Variable { name, size }| (name, *size)),
                triple: image.triple,
                architecture: image.architecture,
                section: image.section,
            })
        };
        let images = file.map_images(|image| self.filter.accepts(image), read_image)?;
        let images = self.sort_items(images, |image| (&image.target, Some(image.size)));
        Ok(FileInfo { name: file.name.clone(), images, tables: tables::read(file)? })
    }

    /// Applies `--name` and `--sort`. Demangling dominates the run time, so it is skipped if no name is used.
    fn select_symbols<T: Send>(
        &self,
        items: Vec<T>,
        is_listed: bool,
        key: fn(&T) -> SortKey,
    ) -> Vec<Symbol<T>> {
        let needs_names = is_listed || self.json || self.name.is_some();
        let symbols = items.into_par_iter().filter_map(|item| {
            let (name, size) = key(&item);
            let demangled = if needs_names { demangle(name.as_bytes()) } else { String::new() };
            let is_selected = self.name.iter().all(|text| demangled.contains(text) || name.contains(text));
            is_selected.then_some(Symbol { demangled, size, item })
        });
        self.sort_items(symbols.collect(), |symbol| (&symbol.demangled, symbol.size))
    }

    fn sort_items<T>(&self, mut items: Vec<T>, key: impl Fn(&T) -> SortKey) -> Vec<T> {
        match self.sort {
            Some(SortOrder::Size) => items.sort_by_key(|item| Reverse(key(item).1)),
            Some(SortOrder::Name) => items.sort_by(|first, second| key(first).0.cmp(key(second).0)),
            None => {}
        }
        items
    }

    fn write_summary(&self, out: &mut dyn Write, images: &[&ImageInfo]) -> io::Result<()> {
        let groups = images.iter().into_group_map_by(|image| {
            (format_optional(image.language.as_ref()), &image.target, format_variant(&image.format))
        });
        let groups = groups.into_iter().sorted_by_key(|(key, _)| key.clone());
        let rows = groups.map(|((language, target, format), images)| {
            let kernel_count: usize = images.iter().map(|image| image.kernels.len()).sum();
            let variable_count: usize = images.iter().map(|image| image.variables.len()).sum();
            let total_size = images.iter().map(|image| image.size).sum();
            let stored_size = images.iter().map(|image| image.stored_size).sum();
            let compressed =
                format_compressed(stored_size, images.iter().find_map(|image| image.compression));
            let (image_count, size) = (images.len(), format_size(total_size));
            let row =
                row![language, target, format, image_count, kernel_count, variable_count, size, compressed];
            ((target, Some(total_size)), row)
        });
        let header = ["LANGUAGE", "TARGET", "FORMAT", "IMAGES", "KERNELS", "VARIABLES", "SIZE", "COMPRESSED"];
        write_table(
            out,
            header,
            self.sort_items(rows.collect(), |(key, _)| *key).into_iter().map(|(_, row)| row),
        )
    }

    fn write_lists(&self, out: &mut dyn Write, images: &[&ImageInfo]) -> io::Result<()> {
        if self.images {
            let images = self.sort_items(images.to_vec(), |image| (&image.target, Some(image.size)));
            let rows = images.into_iter().map(|image @ ImageInfo { triple, target, file_name, .. }| {
                let (language, format) =
                    (format_optional(image.language.as_ref()), format_variant(&image.format));
                let (size, compressed) =
                    (format_size(image.size), format_compressed(image.stored_size, image.compression));
                row![language, triple, target, format, image.kernels.len(), size, compressed, file_name]
            });
            let header = ["LANGUAGE", "TRIPLE", "TARGET", "FORMAT", "KERNELS", "SIZE", "COMPRESSED", "FILE"];
            write_table(out, header, rows)?;
        }
        if self.kernels {
            let rows = self.merge_symbols(images, |image| &image.kernels).map(|(target, kernel)| {
                let [size, registers, scalar, scratch, shared] =
                    list_resources(&kernel.item).map(format_optional);
                [target.clone(), size, registers, scalar, scratch, shared, kernel.demangled.clone()]
            });
            write_table(out, ["TARGET", "SIZE", "REGISTERS", "SCALAR", "SCRATCH", "SHARED", "KERNEL"], rows)?;
        }
        if self.variables {
            let rows = self
                .merge_symbols(images, |image| &image.variables)
                .map(|(target, variable)| row![target, format_optional(variable.size), variable.demangled]);
            write_table(out, ["TARGET", "SIZE", "VARIABLE"], rows)?;
        }
        Ok(())
    }

    /// Returns the symbols of all `images` as one sorted list, each with its image's target.
    fn merge_symbols<'image, T: 'image>(
        &self,
        images: &[&'image ImageInfo],
        get_symbols: fn(&ImageInfo) -> &[Symbol<T>],
    ) -> impl Iterator<Item = (&'image String, &'image Symbol<T>)> {
        let symbols =
            images.iter().flat_map(|image| std::iter::repeat(&image.target).zip(get_symbols(image)));
        self.sort_items(symbols.collect(), |(_, symbol)| (&symbol.demangled, symbol.size)).into_iter()
    }
}

/// For a file of which no image is selected.
fn describe_absence(path: &Path) -> Result<String> {
    let describe = |image: Image| {
        Ok(image.language.map_or_default(|language| format!("{language} for ")) + image.target())
    };
    let arena = Arena::default();
    let files = offlink_inspect::open(&arena, path)?;
    let present: BTreeSet<_> =
        files.iter().map(|file| file.map_images(|_| true, describe)).flatten_ok().try_collect()?;
    Ok(if present.is_empty() {
        " no device code".to_owned()
    } else {
        format!(" no image matches; it has {}", present.iter().join(", "))
    })
}

/// Sizes the global thread pool for reading `files`. The main thread is one of its threads.
pub fn start_reader_threads(files: &[PathBuf]) -> Result<()> {
    let thread_count = offlink_jobs::machine::choose_reader_thread_count(files);
    Ok(rayon::ThreadPoolBuilder::new().num_threads(thread_count).use_current_thread().build_global()?)
}

/// Returns the values of the columns from `SIZE` to `SHARED`.
pub fn list_resources(kernel: &Kernel) -> [Option<u64>; 5] {
    [kernel.code_size, kernel.registers, kernel.scalar_registers, kernel.scratch, kernel.shared_memory]
}

fn write_host_tables(out: &mut dyn Write, files: &[FileInfo]) -> io::Result<()> {
    let mut entry_counts = BTreeMap::<_, u64>::new();
    for table in files.iter().flat_map(|file| &file.tables) {
        let key = (&table.source, &table.language, table.version, &table.target);
        *entry_counts.entry(key).or_default() += table.entry_count;
    }
    let rows = entry_counts.into_iter().map(|((source, language, version, target), entry_count)| {
        let source = target.as_ref().map_or(source.clone(), |target| format!("{source}, for {target}"));
        row![source, language, format_optional(version), entry_count]
    });
    write_table(out, ["TABLE", "LANGUAGE", "VERSION", "ENTRIES"], rows)
}

fn format_compressed(stored_size: u64, compression: Option<Method>) -> String {
    format_optional(
        compression.map(|method| format!("{} ({})", format_size(stored_size), format_variant(&method))),
    )
}
