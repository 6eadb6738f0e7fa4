//! The options of `audit`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use rhocast_core::Result;

#[derive(Debug, Args)]
pub struct Audit {
    /// Files and folders, which are audited together. With `-` or none, standard input is read
    pub paths: Vec<PathBuf>,
    /// Print a SARIF 2.1.0 log, for code scanning and editors
    #[arg(long, conflicts_with_all = ["json", "rules"])]
    pub sarif: bool,
    /// Also count the defaults that are otherwise only noted, such as the vectorizer of -O2
    #[arg(long)]
    pub strict: bool,
    /// Leave out what is admissible
    #[arg(short, long)]
    pub quiet: bool,
    /// The compiler behind cc, mpicc and ftn: gcc, clang, intel, nvcc or nvhpc
    #[arg(long, value_name = "NAME")]
    pub compiler: Option<String>,
    /// Read the named files as c, fortran, fixed-fortran, python, shell, make, database or log
    #[arg(long, value_name = "NAME")]
    pub language: Option<String>,
    #[command(flatten)]
    pub macros: Macros,
    /// List the rules, with whose verdict each is and what it was checked against
    #[arg(long, conflicts_with = "paths")]
    pub rules: bool,
}

/// `-D` and `-U` in the order of the command line, which derived arguments would not keep.
#[derive(Debug)]
pub struct Macros(pub Vec<(Setter, String)>);

type Setter = fn(rhocast_core::Audit, &str) -> Result<rhocast_core::Audit>;

impl clap::Args for Macros {
    fn augment_args(command: Command) -> Command {
        let option = |id, letter| Arg::new(id).short(letter).action(ArgAction::Append);
        let define =
            "Define a macro in all sources, and pass over the arms of #if that it rules out";
        let undefine = "Say that a macro is not defined";
        command
            .arg(option("define", 'D').value_name("NAME[=VALUE]").help(define))
            .arg(option("undefine", 'U').value_name("NAME").help(undefine))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Macros::augment_args(command)
    }
}

impl FromArgMatches for Macros {
    fn from_arg_matches(matches: &ArgMatches) -> clap::error::Result<Macros> {
        let mut given = BTreeMap::new();
        for (id, setter) in [
            ("define", rhocast_core::Audit::define as Setter),
            ("undefine", rhocast_core::Audit::undefine),
        ] {
            let values = matches.get_many::<String>(id).into_iter().flatten();
            let places = matches.indices_of(id).into_iter().flatten();
            given.extend(places.zip(values.map(|value| (setter, value.clone()))));
        }
        Ok(Macros(given.into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> clap::error::Result<()> {
        Macros::from_arg_matches(matches).map(|new| *self = new)
    }
}
