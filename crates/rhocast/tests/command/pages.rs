//! The manual's pages, their fenced blocks, and a folder in which to follow one.
//! python/tests/test_docs.py reads the same pages, and saves the same files, for Python.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rhocast_testkit::EXAMPLES;

use crate::sandbox::{Ran, Sandbox};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub struct Page {
    /// From the repository's root.
    pub name: String,
    pub blocks: Vec<Block>,
    /// All that is outside the blocks.
    pub prose: String,
}

/// A fenced block.
pub struct Block {
    /// The number of its opening fence's line.
    pub line: usize,
    pub language: String,
    /// The name after `file=`.
    pub file: Option<String>,
    pub text: String,
}

impl Block {
    /// Whether it must parse as a kernel.
    pub fn is_whole_kernel(&self) -> bool {
        self.language == "moa" && !self.text.contains('…')
    }

    /// The name that it is saved under: the one that it is given, or else its kernel's.
    pub fn file_name(&self) -> Option<String> {
        let kernel = self.text.lines().find_map(|it| it.strip_prefix("kernel ")?.split_once('('));
        let kernel = kernel.filter(|_| self.is_whole_kernel());
        self.file.clone().or(kernel.map(|(name, _)| format!("{}.moa", name.trim())))
    }

    /// Saves it, if it is a file.
    pub fn save(&self, sandbox: &Sandbox) {
        if let Some(name) = self.file_name() {
            fs::create_dir_all(sandbox.path(&name).parent().unwrap()).unwrap();
            sandbox.write(&name, &self.text);
        }
    }
}

impl Page {
    pub fn all() -> Vec<Page> {
        let root = Path::new(ROOT);
        let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<String> = docs.map(|name| format!("docs/{}", name.display())).collect();
        names.push("CONTRIBUTING.md".into());
        names.retain(|name| name.ends_with(".md") && root.join(name).exists());
        names.extend(["README.md", "ARCHITECTURE.md", "examples/README.md"].map(String::from));
        names.sort();
        names.iter().map(|name| Page::open(name)).collect()
    }

    pub fn open(name: &str) -> Page {
        Page::parse(name, &fs::read_to_string(Path::new(ROOT).join(name)).unwrap())
    }

    pub fn parse(name: &str, text: &str) -> Page {
        let mut page = Page { name: name.into(), blocks: Vec::new(), prose: String::new() };
        let mut lines = text.lines().zip(1..);
        while let Some((opening, line)) = lines.next() {
            let (indent, rest) = opening.split_at(opening.len() - opening.trim_start().len());
            let (fence, info) = rest.split_at(rest.len() - rest.trim_start_matches('`').len());
            if fence.len() < 3 || info.contains('`') {
                page.prose.extend([opening, "\n"]);
                continue;
            }
            let mut words = info.split_whitespace();
            let language = words.next().unwrap_or_default().into();
            let file = words.find_map(|word| word.strip_prefix("file=")).map(String::from);
            let mut text = String::new();
            loop {
                let (inner, _) = lines.next().unwrap_or_else(|| panic!("{name}:{line} never ends"));
                if inner.trim() == fence {
                    break;
                }
                text.extend([inner.strip_prefix(indent).unwrap_or(inner), "\n"]);
            }
            page.blocks.push(Block { line, language, file, text });
        }
        page
    }

    pub fn path(&self) -> PathBuf {
        Path::new(ROOT).join(&self.name)
    }

    /// A sandbox with a copy of the examples, and the page's files. Of two with one name it has the
    /// first, so that a reader who goes down the page saves each block again.
    pub fn sandbox(&self) -> Sandbox {
        let sandbox = Sandbox::new();
        for folder in ["", "programs", "loops"] {
            let copy = sandbox.path("examples").join(folder);
            fs::create_dir(&copy).unwrap();
            let files = fs::read_dir(format!("{EXAMPLES}/{folder}")).unwrap().map(Result::unwrap);
            for file in files.filter(|file| file.path().is_file()) {
                fs::copy(file.path(), copy.join(file.file_name())).unwrap();
            }
        }
        self.blocks.iter().rev().for_each(|block| block.save(&sandbox));
        sandbox
    }
}

/// Runs a script in the sandbox, with `rhocast` as a command, as far as its first failure.
pub fn shell(sandbox: &Sandbox, script: &str) -> Ran {
    let (ours, mut shell) = (sandbox.command(""), Command::new("sh"));
    let folder = Path::new(ours.get_program()).parent().unwrap();
    for (name, value) in ours.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell.args(["-ec", script]).current_dir(sandbox.path("")).output().unwrap().into()
}

#[test]
fn blocks_are_found_in_lists_and_saved_under_their_names() {
    let text = "A ```span```.\n\n  ```toml file=in/a.toml\n  a = 1\n    b = 2\n  ```\n\
        ```moa\nkernel k(x: f32[1]) {}\n```\n```moa\nkernel part(…)\n```\n\
        ````text\n```sh\n```\n````\nThe end.\n";
    let page = Page::parse("page.md", text);
    let found: Vec<_> = page.blocks.iter().map(|block| (block.line, &*block.language)).collect();
    assert_eq!(found, [(3, "toml"), (7, "moa"), (10, "moa"), (13, "text")]);
    assert_eq!(page.prose, "A ```span```.\n\nThe end.\n");
    let sandbox = page.sandbox();
    assert_eq!(sandbox.listing(), ["examples", "in", "k.moa"]);
    assert_eq!(sandbox.read("in/a.toml"), b"a = 1\n  b = 2\n");
}
