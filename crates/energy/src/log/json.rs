//! The JSON of amd-smi, rocm-smi and xpu-smi, as a table.

use indexmap::IndexSet;
use serde_json::Value;

use super::LogError;
use super::names::Name;
use super::table::{Row, Table};

/// One or more documents, with an object for each device and moment. Other lines are passed over,
/// such as the one that `amd-smi -w` prints first. A last document may be cut short.
pub(super) fn table(text: &str) -> Option<Result<Table, LogError>> {
    let (mut header, mut rows, mut line) = (IndexSet::new(), Vec::new(), 1);
    let (mut read, mut next) = (0, Some(start(text, 0)?));
    while let Some(from) = next {
        line += text[read..from].matches('\n').count() as u64;
        let mut documents = serde_json::Deserializer::from_str(&text[from..]).into_iter::<Value>();
        let document = match documents.next()? {
            Ok(document) => document,
            Err(error) if error.is_eof() && !rows.is_empty() => {
                rows.push(Row { line, cells: Vec::new() });
                break;
            }
            Err(error) => {
                let fault = error.to_string();
                let cause = fault.rsplit_once(" at line").map_or(&*fault, |(cause, _)| cause);
                let line = line + error.line().saturating_sub(1) as u64;
                return Some(Err(LogError::at(line, format!("invalid JSON: {cause}"))));
            }
        };
        for record in records(&document) {
            let mut cells = Vec::new();
            for (name, value) in record.into_iter().rev() {
                let (at, _) = header.insert_full(name);
                cells.resize(header.len(), String::new());
                cells[at] = value;
            }
            rows.push(Row { line, cells });
        }
        (read, next) = (from, start(text, from + documents.byte_offset()));
    }
    rows.iter_mut().for_each(|row| row.cells.resize(header.len(), String::new()));
    let names = header.iter().map(|name| Name::of(name)).collect();
    Some(Ok(Table { names, rows, separator: b',' }))
}

/// Where the next line from `at` on starts an object, or a list of them.
fn start(text: &str, mut at: usize) -> Option<usize> {
    for line in text[at..].split_inclusive('\n') {
        let mut marks = text[at..].chars().filter(|c| !c.is_whitespace());
        if !line.trim().is_empty()
            && let (Some('{'), _) | (Some('['), Some('{')) = (marks.next(), marks.next())
        {
            return Some(at);
        }
        at += line.len();
    }
    None
}

/// The names and values of each device. rocm-smi keys them by `cardN`, and amd-smi lists them.
fn records(value: &Value) -> Vec<Vec<(String, String)>> {
    let leaves = |value| {
        let mut all = Vec::new();
        flatten("", value, &mut all);
        all
    };
    match value {
        Value::Array(items) => items.iter().flat_map(records).collect(),
        Value::Object(members) if members.contains_key("gpu_data") => records(&members["gpu_data"]),
        Value::Object(members) if members.keys().any(|key| key.starts_with("card")) => {
            let cards =
                members.iter().filter_map(|(key, card)| Some((key.strip_prefix("card")?, card)));
            cards
                .map(|(id, card)| [vec![("gpu".into(), id.into())], leaves(card)].concat())
                .collect()
        }
        _ => vec![leaves(value)],
    }
}

fn flatten(name: &str, value: &Value, all: &mut Vec<(String, String)>) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    match value {
        Value::Object(members) if members.contains_key("value") => {
            let unit = value["unit"].as_str().unwrap_or("");
            all.push((name.into(), format!("{} {unit}", text(&value["value"]))));
        }
        Value::Object(members) => {
            members.iter().for_each(|(name, value)| flatten(name, value, all))
        }
        Value::Array(_) => {}
        _ => all.push((name.into(), text(value))),
    }
}
