//! A plan that can leave its site: it tells nothing of the folders there.

use std::collections::{BTreeMap, BTreeSet};

use super::plan::Plan;

impl Plan {
    /// A copy in which each input and each machine has only its file's name. It keeps the id, so its
    /// shares are those of this plan.
    pub fn without_paths(&self) -> Plan {
        let mut plan = self.clone();
        for file in plan.problem.inputs.iter_mut().flat_map(|input| &mut input.file) {
            file.paths = Vec::from_iter(file.paths.first().map(|path| file_name(path).into()));
        }

        // Files in two folders may have one name.
        let (paths, plain): (Vec<_>, Vec<_>) =
            self.machines.keys().partition(|key| key.contains('/'));
        let (mut taken, mut keys) = (BTreeSet::new(), BTreeMap::new());
        for key in plain.into_iter().chain(paths) {
            let name = file_name(key);
            let twins = (2..).map(|twin| format!("{name}#{twin}"));
            let mut names = std::iter::once(name.to_owned()).chain(twins);
            keys.extend(names.find(|name| taken.insert(name.clone())).map(|name| (key, name)));
        }
        plan.machines =
            self.machines.iter().map(|(key, text)| (keys[key].clone(), text.clone())).collect();
        for member in &mut plan.members {
            // A name may have a slash and be no path, as `h100/80GB` is none.
            let is_path = |name: &&mut String| {
                member.machine.starts_with(&**name) || name.starts_with('/') || name.contains("../")
            };
            if let Some(name) = member.name.as_mut().filter(is_path) {
                *name = file_name(name).into();
            }
            member.machine = keys[&member.machine].clone();
        }
        plan
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
