//! The inline functions that generated code is written in. Only those that it uses are printed.
//!
//! With RISC-V's V, a store of f16 rounds lane by lane, since Zvfh is not used. With V and with NEON, a
//! masked load at a border goes lane by lane too.

use std::collections::BTreeSet;

use rhocast_algebra::DType;

use super::{function, isa};
use crate::family::{self, storage_type, template};

const PINNED: &str = include_str!("pinned.h");
const UNPINNED: &str = r#"#ifndef __clang__
#pragma GCC optimize("no-tree-ter", "ira-loop-pressure", "ira-region=one")
#endif
"#;
const PRELUDE: &str = include_str!("prelude.h");
/// The definitions. The file's opening comment explains its notation.
const TEMPLATES: &str = include_str!("helpers.h.in");

pub(super) struct Helpers {
    compute: DType,
    defined: BTreeSet<(String, i64)>,
    /// Whether the code has values of other types, or integers that are data.
    pub is_typed: bool,
    text: String,
}

impl Helpers {
    pub fn new(compute: DType) -> Helpers {
        Helpers { compute, defined: BTreeSet::new(), is_typed: false, text: String::new() }
    }

    /// The C name of a helper or a type for vectors of `width` lanes, which is now defined.
    pub fn name(&mut self, helper: &str, width: i64) -> String {
        if helper == "vec" && width == 1 {
            return storage_type(self.compute).into();
        }
        if self.defined.insert((helper.into(), width)) {
            let template = function::template(helper, self.compute)
                .unwrap_or_else(|| definition(helper, width, self.compute));
            let expanded = self.expand(&template, width);
            self.text += &expanded;
        }
        format!("rc_{helper}{width}")
    }

    /// With `unpinned`, the compiler's flags decide whether it fuses and vectorizes.
    pub fn into_text(self, unpinned: bool) -> String {
        let (pragmas, macros) = (if unpinned { UNPINNED } else { PINNED }, isa::macros(&self.text));
        let typed = if self.is_typed { super::scalar::HELPERS } else { "" };
        format!("{pragmas}\n{macros}{PRELUDE}{typed}\n{}", self.text)
    }

    fn expand(&mut self, template: &str, width: i64) -> String {
        let (double, bytes) = (self.compute == DType::F64, self.compute.bytes() * width);
        let either = |single: &str, double_text: &str| {
            if double { double_text.into() } else { single.to_string() }
        };
        let mut text = template::repeat(template, width, |each, _| each);
        for (key, value) in [
            ("$T", storage_type(self.compute).to_string()),
            ("$I", either("int", "rc_int")),
            ("$U", either("unsigned", "unsigned long long")),
            ("$W", width.to_string()),
            ("$B", bytes.to_string()),
            ("$f", either("f", "")),
            ("$p", either("ps", "pd")),
            ("$x", if bytes == 16 { String::new() } else { (8 * bytes).to_string() }),
        ] {
            text = text.replace(key, &value);
        }
        template::link(&text, |helper| match helper.strip_suffix(":1") {
            Some(scalar) => self.name(scalar, 1),
            None => self.name(helper, width),
        })
    }
}

/// The first definition of `helper` that applies, with the lines that apply.
fn definition(helper: &str, width: i64, compute: DType) -> String {
    let bytes = (compute.bytes() * width).to_string();
    let holds = |tag: &str| {
        tag == compute.name() || (tag == "scalar" && width == 1) || (tag == bytes && width > 1)
    };
    template::find(TEMPLATES, helper, holds).unwrap_or_default()
}

/// `value`, rounded to `compute`.
pub(super) fn literal(value: f64, compute: DType) -> String {
    let suffix = if compute == DType::F64 { "" } else { "f" };
    family::literal(value, compute, |size| match size.is_nan() {
        true => format!("__builtin_nan{suffix}(\"\")"),
        false => format!("__builtin_inf{suffix}()"),
    })
}
