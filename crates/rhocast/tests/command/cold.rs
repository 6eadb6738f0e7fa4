//! Calls whose arrays are in no cache.

use crate::sandbox::Sandbox;

#[test]
fn the_output_says_which_caches_were_assumed() {
    let (sandbox, line) = (Sandbox::new(), "predict gemv M=128 N=128");
    let [warm, cold] = ["", "--cold"].map(|flag| sandbox.json(&format!("{line} {flag}")));
    let [warm, cold] = [&warm["predicted"], &cold["predicted"]];
    assert!(warm["cold"] == false && cold["cold"] == true);
    assert!(cold["time_s"].as_f64().unwrap() > 1.5 * warm["time_s"].as_f64().unwrap());
    assert_eq!(warm["traffic_bytes"]["L2"], 0);
    assert_eq!(cold["traffic_bytes"]["L2"], 4 * (128 * 128 + 2 * 128));
    assert!(sandbox.text(line).contains("warm: "));
    assert!(sandbox.text(&format!("{line} --cold")).contains("cold: "));
}

#[test]
fn strips_and_tails_of_an_array_are_each_read_from_memory() {
    let sandbox = Sandbox::new();
    for (case, bytes) in [
        ("mil,i->ml m=121 i=35 l=47 --dtype f64", 8 * 121 * 36 * 47),
        ("ij,ij->j i=612 j=241 --dtype f64", 16 * 612 * 241),
        ("jk,ik-> i=753 j=738 k=478", 4 * (753 + 738) * 478),
        ("lj,il->j i=674 j=206 l=433", 4 * (674 + 206) * 433),
    ] {
        let line = format!("predict {case} --cold --threads 1 --set cache.L2.size=16MiB");
        let read = sandbox.json(&line)["predicted"]["traffic_bytes"]["L2"].as_f64().unwrap();
        assert!((0.98..1.15).contains(&(read / f64::from(bytes))), "{case}: {read}");
    }
}

#[test]
fn a_cold_run_is_verified_and_has_no_power() {
    let json = Sandbox::new().json("run gemv M=67 N=131 --cold");
    assert!(json["verified"]["ok"] == true && json["predicted"]["cold"] == true, "{json}");
    assert!(json["measured"]["power_note"].as_str().unwrap().contains("flushes"), "{json}");
}

#[test]
fn a_table_of_cold_calls_reads_back_as_cold() {
    let sandbox = Sandbox::new();
    let drawn =
        sandbox.json("validate --cold --seed 3 --cases 3 --rounds 1 --longest 1e-4 -o t.csv");
    let read = sandbox.json("validate --measurements t.csv");
    assert!(drawn["cold"] == true && read["cold"] == true);
    for at in 0..3 {
        assert!(read["rows"][at]["arguments"].as_str().unwrap().ends_with(" --cold"));
        assert_eq!(read["rows"][at]["predicted_s"], drawn["rows"][at]["predicted_s"]);
    }
}

#[test]
fn what_cannot_be_cold_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.fails("predict matmul --machine h100 --cold", 2, &["cold"]);
    sandbox.fails("split matmul --on local:2 --cold", 2, &["cold"]);
    sandbox.fails("validate --terms --cold", 2, &["--cold"]);
}
