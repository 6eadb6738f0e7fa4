//! Finished shares, which neither a new plan nor a worker may cost their owner.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::ensemble::TWO;
use crate::sandbox::Sandbox;
use crate::split::sandbox;

fn split(seed: u32, plan: &str) -> String {
    format!("split triad N=50000 {TWO} --seed {seed} -o {plan}")
}

/// One with `plan.json` and `other.json`, of which only the second has finished its share 0.
fn with_two_plans() -> Sandbox {
    let sandbox = sandbox();
    sandbox.text(&split(0, "plan.json"));
    sandbox.text(&split(1, "other.json"));
    sandbox.text("work other.json --share 0");
    fs::create_dir(sandbox.path("plan.shares")).unwrap();
    sandbox
}

#[test]
fn a_plan_is_not_written_where_another_has_finished_shares() {
    let sandbox = with_two_plans();
    let (plan, words) = (sandbox.read("other.json"), ["finished shares", "other.shares/0.share"]);
    symlink("other.json", sandbox.path("link.json")).unwrap();
    for name in ["other.json", "other", "link.json"] {
        sandbox.fails(&split(2, name), 2, &words);
    }
    assert_eq!(sandbox.read("other.json"), plan);
    fs::remove_file(sandbox.path("other.json")).unwrap();
    sandbox.fails(&split(2, "other.json"), 2, &words);

    // The same plan takes up its shares, and one with none that are sound gives way.
    sandbox.text(&split(1, "other.json"));
    assert_eq!(sandbox.json("work other.json --share 0")["was_done"], true);
    sandbox.write("plan.shares/0.share", &sandbox.read("other.shares/0.share")[..1000]);
    sandbox.text(&split(2, "plan.json"));

    sandbox.text("replan other.json --lost 1");
    sandbox.fails(&split(1, "other.json"), 2, &["planned anew"]);
}

#[test]
fn a_parcel_is_not_packed_over_the_finished_shares_of_another() {
    let sandbox = sandbox();
    sandbox.text(&split(0, "plan.json"));
    sandbox.text("pack plan.json -o parcel");
    sandbox.text("work parcel/plan.json --share 0");
    sandbox.text("replan plan.json --lost 1");
    sandbox.text("pack plan.json -o parcel");
    let packed = sandbox.read("parcel/plan.json");
    sandbox.text(&split(1, "plan.json"));
    sandbox.fails("pack plan.json -o parcel", 2, &["parcel/plan.shares/0.share", "another plan"]);
    assert_eq!(sandbox.read("parcel/plan.json"), packed);
}

#[test]
fn a_worker_replaces_only_a_damaged_share() {
    let sandbox = with_two_plans();
    let (path, foreign) = ("plan.shares/0.share", sandbox.read("other.shares/0.share"));
    let refused = |why: &str, advice: &str| {
        sandbox.fails("work plan.json --share 0", 2, &[path, why, advice]);
        sandbox.fails("merge plan.json", 1, &[why, &format!("{advice}, and rerun it with")]);
    };
    let newer = b"{\"format\":\"rhocast share\",\"version\":2,\"arrays\":{}}\n";
    for (file, why) in [(&foreign[..], "from another plan"), (newer, "from a newer rhocast")] {
        sandbox.write(path, file);
        refused(why, "move that file away");
        assert_eq!(sandbox.read(path), file);
    }
    // Even root cannot read a link to itself.
    fs::remove_file(sandbox.path(path)).unwrap();
    symlink("0.share", sandbox.path(path)).unwrap();
    refused("cannot be read", "make that file readable or move it away");
    fs::remove_file(sandbox.path(path)).unwrap();

    sandbox.write(path, &foreign[..foreign.len() - 1]);
    assert!(sandbox.run("work plan.json --share 0").stderr.contains("so it was replaced"));
    assert_eq!(sandbox.json("work plan.json --share 0")["was_done"], true);
}

#[test]
fn a_worker_leaves_a_share_that_another_has_finished_meanwhile() {
    for (rival, status) in [("plan", 0), ("other", 2)] {
        let sandbox = with_two_plans();
        sandbox.text("work plan.json --share 0");
        fs::copy(sandbox.path(&format!("{rival}.shares/0.share")), sandbox.path("rival")).unwrap();
        fs::remove_file(sandbox.path("plan.shares/0.share")).unwrap();
        // The rival finishes while this worker compiles.
        let finish = "case \"$*\" in *kernel.c*) cp rival plan.shares/0.share;; esac";
        sandbox.write("slow-cc", format!("#!/bin/sh\n{finish}\nexec cc \"$@\"\n"));
        fs::set_permissions(sandbox.path("slow-cc"), fs::Permissions::from_mode(0o755)).unwrap();
        let sandbox = sandbox.through("./slow-cc");
        let ran = sandbox.run("work plan.json --share 0");
        assert_eq!((ran.status, ran.stdout.contains("done already")), (Some(status), status == 0));
        assert!(sandbox.read("plan.shares/0.share") == sandbox.read("rival"), "{ran:?}");
    }
}
