//! The result of checking a program.

#[derive(Default)]
pub struct Findings {
    pub image_count: usize,
    pub entry_count: usize,
    pub errors: Vec<String>,
    /// Problems that affect only some of the program's targets.
    pub warnings: Vec<String>,
}
