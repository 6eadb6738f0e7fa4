//! What NVIDIA's assembler says of each entry.

/// What one entry takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// The function.
    pub name: String,
    /// The registers of a thread.
    pub registers: u64,
    /// The bytes of a thread's stack, which holds spills, and arrays that did not fit in registers.
    pub stack_bytes: u64,
    /// The bytes that are stored to the stack for want of registers, and those loaded back.
    pub spill_bytes: u64,
    /// The shared memory that the source declares with a size. A launch may add to it.
    pub shared_bytes: u64,
}

/// What each entry takes, by the log of a compile, in the order of the names.
pub fn resources(log: &str) -> Vec<Resources> {
    let entry = |part: &str| {
        let (name, rest) = part.split_once('\'')?;
        let before = |words: &str| {
            rest.split_once(words)?.0.split_whitespace().next_back()?.parse::<u64>().ok()
        };
        Some(Resources {
            name: name.into(),
            registers: before(" registers")?,
            stack_bytes: before(" bytes stack frame")?,
            spill_bytes: before(" bytes spill stores")? + before(" bytes spill loads")?,
            shared_bytes: before(" bytes smem").unwrap_or(0),
        })
    };
    let mut entries: Vec<_> = log.split("entry function '").skip(1).filter_map(entry).collect();
    entries.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
    entries
}
