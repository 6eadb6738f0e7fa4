//! A function as a kernel, with what a user should know about the way there.

use std::collections::{BTreeMap, BTreeSet};

use rhocast_text as text;
use serde::Serialize;

use crate::error::{Refusal, Result};
use crate::form::{Expr, Id, Kind, Nest, Op, Row, Stmt, Type, accesses, each_assign, written_by};
use crate::normalize::{infer_extents, normalize, split_rows};
use crate::parallel::{Fate, keep_as_written, parallelize};
use crate::{Fit, Function, Language, print};

/// The kernel that a function stands for. It serializes as what was decided and assumed.
#[derive(Clone, Debug, Serialize)]
pub struct Translation {
    /// The kernel's source.
    #[serde(skip)]
    pub text: String,
    /// Its arrays, in order.
    #[serde(skip)]
    pub arguments: Vec<Argument>,
    /// Whether the source does some arithmetic in f32.
    #[serde(skip)]
    pub has_single: bool,
    /// The source's language.
    pub language: Language,
    /// What became of each loop.
    pub loops: Vec<Decision>,
    /// The sums and products whose terms are taken in another order than the source's.
    pub reordered: Vec<String>,
    /// The arrays that are taken not to overlap, although the source lets them.
    pub assumed_disjoint: Vec<String>,
    /// The place of each line of the text, if it has one.
    #[serde(skip)]
    rows: Vec<Option<Row>>,
}

/// An array of the kernel.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Its name in the source.
    pub name: String,
    /// Whether the source declares one dimension at most, so that only the order of its elements counts.
    pub is_flat: bool,
    /// Whether the source leaves its length open.
    pub is_open: bool,
    /// Whether its subscripts are only taken to stay within its rows.
    pub has_assumed_rows: bool,
    /// Whether the function writes it before it reads any of it.
    pub is_written_first: bool,
    /// Whether it is a real scalar that is only read, and so could be a constant.
    pub is_coefficient: bool,
}

/// What became of a loop.
#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    /// Its line in its file.
    pub line: usize,
    /// Its counter.
    pub counter: String,
    /// `free`, `reduction` or `for`. Its statements may differ.
    pub becomes: Vec<&'static str>,
    /// The same in words, with the reason.
    pub words: String,
}

impl Translation {
    pub(crate) fn new(function: &Function, fit: &Fit, is_as_written: bool) -> Result<Translation> {
        let (read, mut nest) = (&function.read, function.read.nest.clone());
        let mut has_single = nest.variables.iter().any(|it| matches!(it.ty, Type::F32 | Type::C64));
        for statement in &nest.body.statements {
            let is_single = |node: &Expr| matches!(node, Expr::Op(Op::Single, _));
            statement.visit(&mut |it: &Stmt| {
                has_single |= it.exprs().iter().any(|expr| expr.any(&is_single))
            });
        }
        normalize(&mut nest, fit)?;
        let (declared, written) = (nest.variables.clone(), written_by(&nest.body.statements));
        let assumed = split_rows(&mut nest, &fit.flat);
        infer_extents(&mut nest, fit)?;
        for (name, value) in &fit.sizes {
            for id in Vec::from_iter(
                nest.ids().filter(|id| nest[*id].kind == Kind::Size && nest[*id].name == *name),
            ) {
                nest.defaults.retain(|(own, _)| *own != id);
                nest.defaults.insert(0, (id, Expr::Int(*value)));
            }
        }
        let (mut starts_with_write, ids) = (BTreeMap::new(), print::arguments(&nest));
        for access in accesses(&nest.body.statements) {
            starts_with_write.entry(access.id).or_insert(access.is_write);
        }
        if !ids.iter().any(|id| written.contains(id)) {
            return Err(Refusal::new(
                read.row,
                format!("`{}` writes no argument and returns nothing", read.name),
            ));
        }
        let argument = |id: &Id| {
            let extents = &declared[id.0].extents;
            Argument {
                name: nest[*id].name.clone(),
                is_flat: extents.len() <= 1,
                is_open: extents.contains(&None),
                has_assumed_rows: assumed.contains(id),
                is_written_first: starts_with_write.get(id).copied().unwrap_or(true),
                is_coefficient: extents.is_empty()
                    && matches!(nest[*id].ty, Type::F32 | Type::F64)
                    && !written.contains(id),
            }
        };
        let arguments = ids.iter().map(argument).collect();
        let used: Vec<Id> = read
            .unrestricted
            .iter()
            .copied()
            .filter(|id| starts_with_write.contains_key(id))
            .collect();
        let may_overlap = used.len() > 1 && used.iter().any(|id| written.contains(id));

        nest.keeps_order = fit.keeps_order;
        let mut intrinsic = BTreeSet::new();
        each_assign(&nest.body.statements, &mut |it| {
            let reorders = !fit.keeps_order && it.value.any(&|node| nest.is_ordered(node));
            intrinsic.extend(reorders.then_some((it.row, it.target)));
        });
        let fates = if is_as_written {
            keep_as_written(&mut nest);
            Vec::new()
        } else {
            parallelize(&mut nest, fit.keeps_order)
        };
        let (loops, reordered) = decisions(function, &nest, fates, intrinsic);
        let mut translation = Translation {
            text: String::new(),
            arguments,
            has_single,
            language: function.language(),
            loops,
            reordered,
            assumed_disjoint: used
                .iter()
                .filter(|_| may_overlap)
                .map(|id| nest[*id].name.clone())
                .collect(),
            rows: Vec::new(),
        };
        (translation.text, translation.rows) =
            print::kernel(function, &nest, &translation.heading(function));
        Ok(translation)
    }

    fn heading(&self, function: &Function) -> Vec<String> {
        let (file, line) = function.source.place(function.read.row);
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let order =
            "Subscripts count from 0, in the order of memory: Fortran's a(i,j) is a[j-1,i-1].";
        let lines = [
            Some(format!(
                "{}, from line {line} of {}.",
                function.name(),
                name.replace(char::is_control, " ")
            )),
            (self.language == Language::Fortran).then(|| order.into()),
            (!self.reordered.is_empty())
                .then(|| format!("The terms are reordered in {}.", text::list(&self.reordered))),
            (!self.assumed_disjoint.is_empty()).then(|| {
                format!("{} are taken not to overlap.", text::list(&self.assumed_disjoint))
            }),
        ];
        lines.into_iter().flatten().collect()
    }

    /// An error of the kernel language, at the place in the source that it comes from.
    pub fn describe(&self, function: &Function, error: &rhocast_algebra::Error) -> String {
        let Some((line, _)) = error.position() else { return error.to_string() };
        let row = self.rows.get(line - 1).copied().flatten().unwrap_or(function.read.row);
        let unknown =
            error.message().strip_prefix("size `").and_then(|it| it.strip_suffix("` has no value"));
        let refusal = match (unknown, self.text.lines().nth(line - 1)) {
            (Some(name), _) => Refusal::new(function.read.row, error.message())
                .hint(format!("give it, as in {name}=1000")),
            (_, statement) => {
                let statement =
                    statement.and_then(|it| it.split('#').next()).unwrap_or_default().trim();
                let hint = error.hint().map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
                Refusal::new(row, error.message())
                    .hint(format!("as a kernel, this is `{statement}`{hint}"))
            }
        };
        function.source.describe(refusal)
    }
}

/// What became of each loop, and the sums that were reordered, with the `intrinsic` ones of the source.
fn decisions(
    function: &Function,
    nest: &Nest,
    fates: Vec<(Row, Id, Fate)>,
    intrinsic: BTreeSet<(Row, Id)>,
) -> (Vec<Decision>, Vec<String>) {
    let mut loops = BTreeMap::<(Row, &str), Vec<Fate>>::new();
    let mut sums =
        BTreeSet::from_iter(intrinsic.into_iter().map(|(row, id)| (row, nest[id].name.as_str())));
    for (row, counter, fate) in fates {
        loops.entry((row, &nest[counter].name)).or_default().push(fate);
        if let Fate::Reduction(id, true) = fate {
            sums.insert((row, nest[id].name.as_str()));
        }
    }
    let decision = |((row, counter), mut fates): ((Row, &str), Vec<Fate>)| {
        fates.sort();
        let word = |fate: &Fate| match fate {
            Fate::Free => ("free", "a free axis".into()),
            Fate::Reduction(id, _) => ("reduction", format!("a reduction into {}", nest[*id].name)),
            Fate::Carried(id) => (
                "for",
                format!("a `for`, since its steps depend on each other through {}", nest[*id].name),
            ),
            Fate::Tested => ("for", "a `for`, since a test may end it".into()),
            Fate::Irregular => (
                "for",
                "a `for`, although its steps are independent, since they make no cheap slices"
                    .into(),
            ),
        };
        let (mut becomes, mut words): (Vec<&str>, Vec<String>) = fates.iter().map(word).unzip();
        becomes.dedup();
        words.dedup();
        Decision {
            line: function.source.place(row).1,
            counter: counter.into(),
            becomes,
            words: words.join("; "),
        }
    };
    let sum = |(row, name): (Row, &str)| format!("{name} (line {})", function.source.place(row).1);
    (loops.into_iter().map(decision).collect(), sums.into_iter().map(sum).collect())
}
