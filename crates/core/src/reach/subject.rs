//! Whether a word names a file of other people's code, or a kernel.

use std::path::Path;

use crate::kernel::is_source;
use crate::{Kernel, Reach, text};

/// The start of a file in which a kernel's first statement is looked for.
const SNIFFED_BYTES: u64 = 64 << 10;

impl Reach {
    /// Whether `word` is for [`Reach::of_file`], and not for [`Kernel::new`]. As everywhere, the
    /// name of a built-in kernel is that kernel, even if a file has it too.
    pub fn is_file(word: &str) -> bool {
        let path = Path::new(word);
        if is_source(path) || Kernel::builtins().any(|name| name == word) {
            false
        } else if path.exists() {
            !holds_kernel(path)
        } else {
            let is_kernel = [",", "->", "...", "{", "="].iter().any(|mark| word.contains(mark));
            word.contains(['/', '.']) && !is_kernel
        }
    }
}

fn holds_kernel(path: &Path) -> bool {
    // A pipe can be read only once.
    let start = path.is_file().then(|| text::read_start(path, SNIFFED_BYTES).unwrap_or_default());
    let text = text::decode(start.unwrap_or_default());
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    // OpenCL C starts with `kernel` too.
    first.starts_with("size ")
        || (first.starts_with("kernel ") && !first.starts_with("kernel void"))
}
