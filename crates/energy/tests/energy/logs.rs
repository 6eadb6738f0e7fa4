//! The logs of the tools for GPUs.

use rhocast_energy::{Reading, read_log};

use crate::{kinds, near};

const HEADER: &str = "timestamp, index, utilization.gpu [%], power.draw [W], power.limit [W]\n";

/// 21 rounds, a second apart and across midnight at the end of February. `row` gets the time, the GPU,
/// its utilization and its power. GPU 0 draws 50.5 W, and 250.5 W under load from 11 s on; GPU 1 idles.
fn rounds(gpus: u32, row: impl Fn(&str, u32, u32, f64) -> String) -> String {
    let line = |(second, gpu): (u32, u32)| {
        let time = match second {
            ..10 => format!("2028/02/29 23:59:{}.00{gpu}", 50 + second),
            _ => format!("2028/03/01 00:00:{:02}.00{gpu}", second - 10),
        };
        let (percent, watts) = match (gpu, second) {
            (0, 11..) => (99, 250.5),
            (0, _) => (1, 50.5),
            _ => (0, 30.25),
        };
        row(&time, gpu, percent, watts) + "\n"
    };
    (0..=20).flat_map(|second| (0..gpus).map(move |gpu| (second, gpu))).map(line).collect()
}

fn nvidia(gpus: u32) -> String {
    HEADER.to_owned() + &rounds(gpus, |t, gpu, u, w| format!("{t}, {gpu}, {u} %, {w} W, 300.00 W"))
}

#[track_caller]
pub fn read(log: &str) -> Reading {
    read_log(log).unwrap_or_else(|error| panic!("{error}\n{log}"))
}

/// The same two GPUs, as each tool logs them.
fn formats() -> Vec<String> {
    let with = |header: &str, row: &dyn Fn(&str, u32, u32, f64) -> String| {
        format!("{header}\n{}", rounds(2, row))
    };
    let epoch = |t: &str| 1_800_000_000 + (t[17..19].parse::<u32>().unwrap() + 10) % 60;
    let side_by_side = rounds(1, |t, _, u, w| format!("{},0,{w},{u},1,30.25,0", epoch(t)));
    let as_date = |t: &str| {
        let day = if t.contains("/02/") { "Tue Feb 29" } else { "Wed Mar  1" };
        format!("{day} {} 2028", &t[11..19])
    };
    let json = |t: &str, gpu, u, w| {
        let power = format!(r#""power": {{"socket_power": {{"value": {w}, "unit": "W"}}}}"#);
        let usage = format!(r#""usage": {{"gfx_activity": {u}}}"#);
        format!(r#"[{{"timestamp": {}, "gpu": {gpu}, {power}, {usage}}}]"#, epoch(t))
    };
    let watching = "'CTRL' + 'C' to stop watching output:";
    let number = std::cell::Cell::new(0);
    vec![
        nvidia(2),
        format!("GPU power log\n{}Total, , , 3515.75 W, \n", nvidia(2)),
        nvidia(2).replace(", ", "|").replace('[', "（").replace(']', "）"),
        with("date_time,gpu,power_mw,gpu_util", &|t, gpu, u, w| {
            let time = t.replace('/', "-").replace(" 00", "T02").replace(" 23", "T23");
            let zone = if time.contains("T02") { "+02:00" } else { "Z" };
            format!("{time}{zone},{gpu},{},{u}", w * 1e3)
        }),
        with("Time (ms);GPU;Power (W);GPU Util", &|t, gpu, u, w| {
            format!("{};{gpu};{w};{u}", (epoch(t) - 1_800_000_000) * 1000)
        }),
        with("timestamp,index,power.draw,utilization.gpu", &|t, gpu, u, w| {
            format!("{:.10},{gpu},{w},{u}", 46_812.0 + f64::from(epoch(t) % 60) / 86_400.0)
        }),
        // The better names have no values, or those of a counter, and `index` numbers the rows.
        with(
            "index,timestamp,uuid,power.draw.average [W],power.draw.instant [W],sm,GFX Activity",
            &|t, gpu, u, w| {
                number.set(number.get() + 1);
                let average = if gpu == 0 { "[N/A]" } else { "30.25" };
                format!("{},{t},GPU-{gpu},{average},{w},{},{u}", number.get(), 7000 + epoch(t) % 60)
            },
        ),
        with("timestamp,gpu,socket_power,average_socket_power,gfx_activity", &|t, gpu, u, w| {
            format!("{},{gpu},{},{w},{u}", epoch(t), gpu * 65_535)
        }),
        // No one column tells the two apart.
        with("host, timestamp, index, power.draw [W], utilization.gpu [%]", &|t, gpu, u, w| {
            format!("node{gpu}, {t}, 0, {w} W, {u} %")
        }),
        with("", &|t, gpu, u, w| format!("node{gpu}, {t}, 0, {w} W, {u} %")),
        with("timestamp, index, serial, power.draw [W], utilization.gpu [%]", &|t, gpu, u, w| {
            format!("{t}, {gpu}, {}, {w}, {u}", ["[N/A]", "1650"][gpu as usize])
        }),
        with(watching, &|t, gpu, u, w| {
            let header = " TIMESTAMP  GPU  XCP  POWER  GPU_T  GFX_CLK  GFX%  ENC%  VRAM_USAGE\n";
            let row =
                format!("{}  {gpu}  0  {w} W  50 °C  1500 MHz  {u} %  N/A  0.3/ 16.0 GB", epoch(t));
            if gpu == 0 { header.to_owned() + &row } else { row }
        }),
        with("", &|t, gpu, u, w| {
            let head = format!("{}\n| GPU  Name | Bus-Id | Uncorr. ECC |\n|=====|\n", as_date(t));
            let others =
                "|  0  1  0  0 | 9MiB / 99MiB | 42  0 |\n|  0  N/A  N/A  77  C  python  9MiB |";
            format!(
                "{}|  {gpu}  Some GPU  On | 00000000:0{gpu}:00.0 Off |  0 |\n\
                 | N/A  50C  P0  {w}W /  300W |  9MiB / 99MiB | {u}%  Default |\n|  |  |  N/A |\n{others}",
                if gpu == 0 { &head } else { "" }
            )
        }),
        with("Timestamp  DeviceId  power.draw (mW)  utilization.gpu (%)", &|t, gpu, u, w| {
            format!("{}  {gpu}  {}  {u}", &t[11..], w * 1e3)
        }),
        format!("Timestamp{}\n{side_by_side}", ",uuid,socket_power,gfx_activity".repeat(2)),
        with(watching, &json),
        with(watching, &json).replace(": {", ":\n {").replace(", ", ",\n") + "[{\"timestamp\": 18",
        nvidia(2).replace(" W", "").replace(" %", ""),
        format!("\u{feff}{}", nvidia(2).replace('\n', "\r\n")),
        format!(
            "Starting \"job, 3\n\n{}",
            nvidia(2).replace("2028/03", &format!("{HEADER}2028/03"))
        ),
        nvidia(2).replace(", ", ";").replace(".5", ",5").replace(".25", ",25"),
        nvidia(2).replace(HEADER, ""),
        with("timestamp, utilization.gpu [%], power.draw [W]", &|t, _, u, w| {
            format!("{t}, {u}, {w}")
        }),
        with("", &|t, _, u, w| format!("{t}, {u} %, 7 %, {w} W")),
        with("#Time gpu pwr gtemp sm\n#HH:MM:SS Idx W C %", &|t, gpu, u, w| {
            format!(" {}  {gpu}  {w}  -  {u}", &t[11..19])
        }),
        with("timestamp,gpu,gfx_activity,socket_power,soc_voltage", &|t, gpu, u, w| {
            format!("{},{gpu},{u},{w},N/A", epoch(t))
        }),
        format!("Timestamp{}\n{side_by_side}", ",gpu,socket_power,gfx_activity".repeat(2)),
        with("Timestamp, DeviceId, GPU Utilization (%), GPU Power (W)", &|t, gpu, u, w| {
            format!("{},    {gpu}, {u}.00, {w}", &t[11..])
        }),
        with("", &json),
    ]
}

#[test]
fn no_mutant_of_a_log_makes_a_panic_or_an_absurd_figure() {
    rhocast_testkit::fuzz::fuzz(
        &[formats(), crate::processors::formats()].concat(),
        "N/A W mW / timestamp gpu 24:61 0000",
        3000,
        |_, log| {
            let Ok(reading) = read_log(log) else { return };
            let figures = [reading.power_w(), reading.active_power_w(), reading.energy_j()];
            assert!(figures.iter().flatten().all(|x| x.is_finite() && *x >= 0.0), "{figures:?}");
        },
    );
}

#[test]
fn two_gpus_give_the_same_figures_in_every_format() {
    for log in formats() {
        let reading = read(&log);
        assert_eq!(reading.figures.len(), 2, "{log}");
        near(reading.energy_j(), 10.0 * 50.5 + 150.5 + 9.0 * 250.5 + 20.0 * 30.25);
        near(reading.power_w(), 145.5 + 30.25);
        near(reading.active_power_w(), 250.5);
        assert!(kinds(&reading).ends_with(&["partly_idle", "device_idle"]), "{reading:?}");
    }
}

#[test]
fn a_device_is_named_by_what_tells_it_from_the_others() {
    let names = |header: &str, cells: [&str; 3]| {
        let rows = (0..4).flat_map(|s| cells.map(|own| format!("06:00:0{s}, {own}, 100 W\n")));
        let reading =
            read(&format!("timestamp, {header}, power.draw\n{}", String::from_iter(rows)));
        near(reading.energy_j(), 900.0);
        Vec::from_iter(reading.figures.into_iter().map(|figure| figure.name)).join(", ")
    };
    let hosts = ["GPU-x, a, 0", "GPU-y, a, 1", "GPU-z, b, 0"];
    assert_eq!(names("uuid, hostname, index", hosts), "gpu 0 on a, gpu 0 on b, gpu 1 on a");
    let uuids = ["0, GPU-x", "1, GPU-y", "0, GPU-z"];
    assert_eq!(names("index, uuid", uuids), "gpu 0 GPU-x, gpu 0 GPU-z, gpu 1 GPU-y");
    assert_eq!(names("name", ["T4", "T4", "L4"]), "gpu L4, gpu 0 T4, gpu 1 T4");
}

#[test]
fn the_gpus_of_a_cluster_may_come_row_by_row_or_side_by_side() {
    const GPUS: usize = 2000;
    let serial = |gpu: usize| if gpu < GPUS / 2 { "[N/A]".into() } else { gpu.to_string() };
    let row = |at: usize| format!("{},{},{},100\n", at / GPUS, at % GPUS, serial(at % GPUS));
    let long = "time,index,serial,power\n".to_owned() + &String::from_iter((0..2 * GPUS).map(row));
    let cells = String::from_iter((0..GPUS).map(|gpu| format!(",{gpu},100")));
    let wide = format!("time{}\n0{cells}\n1{cells}\n", ",index,power".repeat(GPUS));
    for log in [long, wide] {
        let reading = read(&log);
        assert_eq!((reading.figures.len(), reading.energy_j()), (GPUS, Some(100.0 * GPUS as f64)));
    }
}

#[test]
fn a_column_decides_what_a_mark_before_three_digits_is() {
    for (rows, watts) in [(["1.200", "800,0"], 1000.0), (["1.200", "0.800"], 1.0)] {
        let log = format!("time;power\n06:00:00;{}\n06:00:01;{}\n", rows[0], rows[1]);
        near(read(&log).power_w(), watts);
    }
}

#[test]
fn only_a_column_that_counts_up_is_a_counter() {
    let header = "Timestamp, DeviceId, power.draw (W), energy.consumed (J)\n";
    let log = |joules: fn(u32) -> u32| {
        let row = |second| format!("06:00:{second:02}.000, 0, 100, {}\n", joules(second));
        read(&(header.to_owned() + &String::from_iter((0..30).map(row))))
    };
    let (counted, each) = (log(|second| 102 * second), log(|second| 99 + second % 2 * 2));
    assert_eq!((counted.power_w(), counted.method()), (Some(102.0), Some("counter")));
    assert_eq!((each.power_w(), kinds(&each)), (Some(100.0), vec!["load_unknown"]));
    let lossy = log(|second| 50 * second);
    assert_eq!((lossy.power_w(), kinds(&lossy)[0]), (Some(100.0), "counter_too_low"));
}

#[test]
fn a_snapshot_has_power_and_no_energy() {
    let card = |watts| {
        format!(
            r#"{{"Device ID": "0x1", "Max Graphics Package Power (W)": "290.0",
                "Average Graphics Package Power (W)": "{watts}", "GPU use (%)": "0"}}"#
        )
    };
    let log = format!(r#"{{"card0": {}, "card1": {}, "system": {{}}}}"#, card(31.0), card(40.5));
    let reading = read(&log);
    assert_eq!((reading.power_w(), reading.energy_j()), (Some(71.5), None));
    assert_eq!(kinds(&reading), ["no_time", "few_samples", "device_idle"]);
}

#[test]
fn tiles_are_not_added_to_their_card_and_a_logged_counter_is_used() {
    let header = "Timestamp, DeviceId, TileId, GPU Power (W), GPU Energy Consumed (J)\n";
    let row = |second: u32, tile, watts: u32| {
        format!("06:00:{second:02}.000, 0, {tile}, {watts}, {}\n", 900 + (watts + 1) * second)
    };
    let tiles: String = (0..30).map(|s| row(s, "0", 100) + &row(s, "1", 120)).collect();
    near(read(&format!("{header}{tiles}")).power_w(), 222.0);
    let card: String = (0..30).map(|s| row(s, "", 260)).collect();
    let reading = read(&format!("{header}{tiles}{card}"));
    near(reading.power_w(), 261.0);
    assert_eq!(
        (reading.method(), kinds(&reading)),
        (Some("counter"), vec!["load_unknown", "not_added"])
    );
}

#[test]
fn damage_is_left_out_and_named() {
    let whole = nvidia(1);
    for (tail, kind) in [
        ("2028/03/01 00:00:11.000, 0, 99 %, 2", "skipped_rows"),
        ("2028/03/01 00:00:11.000, 0, 99 %, [N/A], 300.00 W", "skipped_rows"),
        ("2028/03/01 00:00:11.000, , 99 %, 250.5 W, 300.00 W", "skipped_rows"),
        ("2028/03/01 00:00:11.000, #REF!, 99 %, 250.5 W, 300.00 W", "skipped_rows"),
        ("2028/03/01 00:00:11.000, 7, 99 %, 250.5 W, 300.00 W", "skipped_rows"),
        ("2028/03/01 09:00:00.000, 0, 99 %, 250.5 W, 300.00 W", "gap"),
        ("2028/03/01 00:00:05.000, 0, 99 %, 250.5 W, 300.00 W", "out_of_order"),
        ("2028/03/01 00:00:10.000, 0, 99 %, 65535 W, 300.00 W", "above_limit"),
        ("2028/03/01 00:00:10.000, 1, 99 %, [N/A], 300.00 W", "left_out"),
    ] {
        let reading = read(&format!("{whole}{tail}"));
        near(reading.energy_j(), 2910.0);
        near(reading.power_w(), 145.5);
        assert!(kinds(&reading).contains(&kind), "{tail}: {reading:?}");
    }
    for end in (0..whole.len()).step_by(3) {
        let power_w = read_log(&whole[..end]).ok().and_then(|reading| reading.power_w());
        assert!(power_w.is_none_or(|watts| (50.0..146.0).contains(&watts)), "{end}");
    }
}

#[test]
fn a_log_with_no_figure_names_what_it_lacks() {
    let row = |time: &str, power: &str| format!("{HEADER}{time}, 0, 5 %, {power}, 300.00 W\n");
    for (log, words) in [
        (" \n".to_owned(), "empty"),
        (HEADER.to_owned(), "no rows"),
        ("timestamp, index, power.limit [W]\n06:00:00, 0, 300 W\n".into(), "lacks a power column"),
        (row("06:00:00", "[N/A]"), "line 2 has `[N/A]`"),
        (row("00:01.5", "70 W"), "line 2: `00:01.5` is not a time"),
        (row("06:00:00", "1,200 W").replace(", ", ";"), "ambiguous"),
        (row("06:00:00", "70 W") + "timestamp, power.draw [W]\n", "line 3 is a header"),
        ("06:00:00, 5, 70.25\n".into(), "lacks a header"),
        ("06:00:00, 70.25 W, 71.5 W\n".into(), "several"),
        ("{\"card0\": ".into(), "invalid JSON"),
    ] {
        let error = read_log(&log).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
