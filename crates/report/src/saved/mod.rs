//! Pages from the JSON that other commands have left.

mod comparison;
mod plan;
mod validation;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rhocast_compare::{Sides, Sweep};
use rhocast_core::files::{self, Content};
use rhocast_core::{Comparison, Error, Result, text};
use rhocast_ensemble::Plan;
use rhocast_ensemble::answer::PlanSummary;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Report;

/// The largest file that is read.
const MOST_BYTES: u64 = 256 << 20;
const HINT: &str = "save one with `rhocast validate --json > FILE.json`, or the same with compare";

pub fn page(path: &Path) -> Result<Report> {
    files::reads(path, Content::Answer)?;
    let json = read(path).map_err(|error| error.at(path.display()))?;
    if json.get("problem").is_some() {
        let plan = Plan::open(path)?;
        return plan.guard_files().map(|()| plan::of_plan(&PlanSummary::of(&plan)));
    }
    of_json(&json).map_err(|error| error.at(path.display()))
}

fn of_json(json: &Value) -> Result<Report> {
    let has = |key: &str| json.get(key).is_some();
    if let Some(error) = json["error"].as_str() {
        Err(Error::input(format!("it is from a command that failed: {error}")))
    } else if has("rows") && has("families") {
        Ok(validation::page(&fields(json)?))
    } else if has("shares") && has("measured") {
        Ok(plan::of_merge(&fields(json)?))
    } else if has("shares") {
        Ok(plan::of_plan(&fields(json)?))
    } else if has("rounds") && has("epsilon") {
        // In the whole answer each of these is optional, and a damaged one would pass for absent.
        (!json["epsilon"].is_null()).then(|| fields::<Comparison>(json)).transpose()?;
        has("a").then(|| fields::<Sides>(json)).transpose()?;
        has("sweep").then(|| fields::<Sweep>(json)).transpose()?;
        Ok(comparison::page(&fields(json)?))
    } else {
        Err(Error::input("it is no plan, and no answer of validate or compare").hint(HINT))
    }
}

fn read(path: &Path) -> Result<Value> {
    let (file, mut bytes) = (File::open(path).map_err(Error::io)?, Vec::new());
    let stated = file.metadata().map_err(Error::io)?.len();
    if stated <= MOST_BYTES {
        file.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(Error::io)?;
    }
    if stated.max(bytes.len() as u64) > MOST_BYTES {
        return Err(Error::input(format!("it has more than {}", text::bytes(MOST_BYTES as f64))));
    }
    // Standard error may have been saved with it, before and after.
    let text = text::decode(&bytes);
    let is_prose = |line: &&str| !line.trim_start().starts_with('{');
    let (lines, start) = (text.split_inclusive('\n').take_while(is_prose))
        .fold((0, 0), |(lines, start), line| (lines + 1, start + line.len()));
    let text = "\n".repeat(lines) + &text[start..];
    match serde_json::Deserializer::from_str(&text).into_iter().next() {
        Some(json) => json.map_err(|why| Error::input(format!("it is no whole JSON: {why}"))),
        None => Err(Error::input("it holds no JSON").hint(HINT)),
    }
}

fn fields<T: DeserializeOwned>(json: &Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(Error::input)
}
