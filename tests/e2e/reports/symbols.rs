//! Names and lines from wherever a build left them, and never from the wrong build.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::{Rows, assert_has, hpprof, line_of, measure_in, number};
use crate::support::*;

tests![
    from_a_debuglink,
    from_a_build_id_folder,
    from_compressed_sections,
    from_split_dwarf_and_its_package,
    a_stripped_function_is_known_by_its_start,
    a_stripped_main_matches_across_builds,
    a_rebuilt_binary_is_noticed,
    a_moved_build_is_found,
    from_mini_debug_info,
    from_the_cache_of_debuginfod,
    from_a_debuginfod_server,
    a_silent_debuginfod_server_is_given_up_on,
    from_the_file_that_dwz_makes,
    a_library_that_is_replaced_while_it_runs_lends_no_names,
    a_renamed_binary_is_found,
    a_library_with_no_path_keeps_its_names_or_says_why_not,
    sources_are_found_by_paths_that_do_not_open_as_written,
    a_missing_name_has_its_true_reason,
];

const SOURCE: &str = "reports/small.c";

fn shell(scratch: &Scratch, script: &str) -> String {
    scratch
        .command("sh")
        .args(["-ec", script])
        .run()
        .success()
        .stdout
}

/// Builds `build/app` with the flags, runs the script in that folder, and measures the program.
fn measure_build(flags: &str, script: &str) -> Scratch {
    require("gcc");
    let scratch = Scratch::new();
    scratch.copy(program_source(SOURCE), "build/small.c");
    scratch.copy(program_source("burn.h"), "build/burn.h");
    shell(
        &scratch,
        &format!("cd build; gcc -O2 -g {flags} -c small.c; gcc {flags} -o app small.o; {script}"),
    );
    measure_in(&scratch, "build/app");
    scratch
}

#[track_caller]
fn assert_lines_are_known(scratch: &Scratch, options: &str) {
    let lines = Rows::of(hpprof(
        scratch,
        &format!("report -v lines -f json {options} run"),
    ));
    assert!(
        lines.0[0]["function"] == "inner" && lines.0[0]["line"] == line_of(SOURCE, "hot line"),
        "{:#}",
        lines.0[0]
    );
}

fn hottest(scratch: &Scratch) -> String {
    Rows::of(hpprof(scratch, "report -v flat -f json run")).names()[0].to_owned()
}

fn from_a_debuglink() {
    let script = "objcopy --only-keep-debug app app.dbg; objcopy --strip-all --add-gnu-debuglink=app.dbg app";
    for flags in ["", "-Wl,--build-id=none"] {
        assert_lines_are_known(&measure_build(flags, script), "");
    }
}

fn from_a_build_id_folder() {
    let script = r"file=../debug/.build-id/$(readelf -n app | sed -n 's|.*Build ID: \(..\)|\1/|p').debug
        mkdir -p ${file%/*}; objcopy --only-keep-debug app $file; strip app";
    assert_lines_are_known(
        &measure_build("-Wl,--build-id", script),
        "--search-path debug",
    );
}

fn from_compressed_sections() {
    for kind in ["zlib", "zlib-gnu", "zstd"] {
        assert_lines_are_known(
            &measure_build("", &format!("objcopy --compress-debug-sections={kind} app")),
            "",
        );
    }
}

fn from_split_dwarf_and_its_package() {
    assert_lines_are_known(&measure_build("-gsplit-dwarf", "test -f small.dwo"), "");
    require("dwp");
    assert_lines_are_known(
        &measure_build("-gsplit-dwarf -gdwarf-4", "dwp -e app; rm small.dwo"),
        "",
    );
}

fn a_stripped_function_is_known_by_its_start() {
    let scratch = measure_build("-rdynamic", "nm app >symbols; strip app");
    let start = shell(
        &scratch,
        "sed -n 's/^0*\\(.*\\) t outer$/\\1/p' build/symbols",
    );
    assert_eq!(hottest(&scratch), format!("app+0x{}", start.trim()));
    assert_has(&hpprof(&scratch, "report run").stdout, &["app is stripped"]);
    assert_has(
        &hpprof(&scratch, &format!("annotate app+0x{} run", start.trim()))
            .success()
            .stdout,
        &["instructions", "│ │ "],
    );
}

fn a_stripped_main_matches_across_builds() {
    let (named, stripped) = (measure_build("", ""), measure_build("", "strip app"));
    let mut diff = named.hpprof();
    diff.args(["diff", "-v", "top-down", "-f", "json", "run"]);
    let paths = Rows::of(diff.arg(stripped.join("run")).run());
    let main = paths.path_to(|row| row["name"].as_str().unwrap().ends_with("(main)"))[0];
    assert!(
        number(&main["a"]) > 0.0 && number(&main["b"]) > 0.0,
        "{main}"
    );
}

fn a_rebuilt_binary_is_noticed() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = measure_build(flags, "");
        shell(
            &scratch,
            &format!(
                "mkdir old; cd build; mv app ../old; gcc -O0 {flags} -Douter=impostor -o app small.c"
            ),
        );
        assert!(hottest(&scratch).starts_with("app+0x"));
        let tree = Rows::of(hpprof(&scratch, "report -v top-down -f json run"));
        assert!(tree.names()[0].ends_with("(main)"), "{:?}", tree.names());
        assert_has(
            &hpprof(&scratch, "report run").stdout,
            &["app changed since the run"],
        );
        assert_lines_are_known(&scratch, "--search-path old");
    }
}

fn a_moved_build_is_found() {
    let scratch = measure_build("", "mkdir ../sources; mv small.c ../sources");
    fs::rename(scratch.join("build"), scratch.join("moved")).unwrap();
    assert_has(
        &hpprof(&scratch, "report run").stdout,
        &["app cannot be found"],
    );
    assert_has(
        &hpprof(&scratch, "annotate inner --search-path moved run").stdout,
        &["small.c cannot be found"],
    );
    let mut annotate = scratch.hpprof();
    annotate.args([
        "annotate",
        "inner",
        "run",
        "--search-path",
        "moved",
        "--source-map",
    ]);
    let outcome = annotate
        .arg(format!("{}=sources", scratch.join("build").display()))
        .run()
        .success();
    assert_has(&outcome.stdout, &["/* hot line */"]);
}

fn from_mini_debug_info() {
    require("xz");
    let script = "objcopy --only-keep-debug app mini; objcopy -S --keep-symbol outer mini; xz mini
        strip app; objcopy --add-section .gnu_debugdata=mini.xz app";
    assert_eq!(hottest(&measure_build("", script)), "outer");
}

/// Leaves a stripped program, and its files in `served`, laid out as debuginfod's cache is.
fn measure_served_build() -> Scratch {
    let script = "folder=../served/$(readelf -n app | sed -n 's/.*Build ID: //p'); mkdir -p $folder
        objcopy --only-keep-debug app $folder/debuginfo; strip app; cp app $folder/executable";
    measure_build("-Wl,--build-id", script)
}

/// `hpprof`, with a cache of the test's own.
fn with_debuginfod(
    scratch: &Scratch,
    cache: &str,
    server: Option<&TcpListener>,
    arguments: &str,
) -> String {
    let url = server.map(|server| format!("http://{}", server.local_addr().unwrap()));
    let mut hpprof = scratch.hpprof();
    hpprof
        .env("DEBUGINFOD_URLS", url.unwrap_or_default())
        .env_remove("DEBUGINFOD_TIMEOUT");
    hpprof
        .env("DEBUGINFOD_CACHE_PATH", scratch.join(cache))
        .env("no_proxy", "127.0.0.1");
    let output = hpprof.args(arguments.split(' ')).run().success().stdout;
    Vec::from_iter(output.split_whitespace()).join(" ")
}

fn from_the_cache_of_debuginfod() {
    let scratch = measure_served_build();
    assert_has(
        &with_debuginfod(&scratch, "served", None, "annotate inner run"),
        &["hot line"],
    );
    assert_has(
        &with_debuginfod(&scratch, "empty", None, "report run"),
        &["app is stripped"],
    );
    assert_lines_are_known(&scratch, "--search-path served");
    let own_folder = shell(&scratch, "echo served/*");
    assert_lines_are_known(&scratch, &format!("--search-path {own_folder}"));
}

fn loopback_server() -> TcpListener {
    // SAFETY: the name is a C string, and the library's constructors only set up libcurl.
    if unsafe { libc::dlopen(c"libdebuginfod.so.1".as_ptr(), libc::RTLD_LAZY) }.is_null() {
        skip("libdebuginfod is not installed");
    }
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn from_a_debuginfod_server() {
    let (server, scratch) = (loopback_server(), measure_served_build());
    let (listener, served) = (server.try_clone().unwrap(), scratch.join("served"));
    std::thread::spawn(move || {
        for mut client in listener.incoming().map_while(Result::ok) {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join(" ");
            let path = request
                .split(' ')
                .find_map(|word| word.strip_prefix("/buildid/"));
            let (status, body) = match path.and_then(|path| fs::read(served.join(path)).ok()) {
                Some(body) => ("200 OK", body),
                None => ("404 Not Found", Vec::new()),
            };
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    fs::remove_file(scratch.join("build/app")).unwrap();
    // The instructions are the binary's, and the lines the debug file's. Then both are in the cache.
    for server in [Some(&server), None] {
        let report = with_debuginfod(&scratch, "cache", server, "report -v lines run");
        assert_has(
            &report,
            &[&format!("small.c:{}", line_of(SOURCE, "hot line"))],
        );
        assert!(!report.contains("missing"), "{report}");
        let code = with_debuginfod(&scratch, "cache", server, "annotate --asm outer run");
        assert_has(&code, &["Instruction", "│ │ "]);
    }
}

fn a_silent_debuginfod_server_is_given_up_on() {
    let (server, scratch) = (loopback_server(), measure_served_build());
    let report = with_debuginfod(&scratch, "cache", Some(&server), "report run");
    assert_has(&report, &["missing for app: no debuginfod server answered"]);
    assert_eq!(shell(&scratch, "find cache -name debuginfo"), "");
}

fn from_the_file_that_dwz_makes() {
    require("dwz");
    for option in ["", "--dwarf-5"] {
        let scratch = Scratch::new();
        for name in ["names/shared.c", "names/shared.h", "burn.h"] {
            scratch.copy(program_source(name), name.trim_start_matches("names/"));
        }
        shell(
            &scratch,
            &format!(
                "for app in one two; do gcc -O2 -g -DENTRY=run_$app -o $app shared.c; done
                dwz {option} -m common -r one two; grep -q kernel common"
            ),
        );
        measure_in(&scratch, "./one");
        let rows = Rows::of(hpprof(&scratch, "report -v flat -f json run"));
        assert_eq!(
            rows.named("kernel")["line"],
            line_of("names/shared.h", "definition")
        );
        assert_eq!(
            rows.named("kernel")["file"],
            scratch.join("shared.h").to_str().unwrap()
        );
        assert_has(
            &hpprof(&scratch, "annotate kernel run").stdout,
            &["hot line"],
        );
        fs::remove_file(scratch.join("common")).unwrap();
        assert_has(&words_of_report(&scratch), &["common is missing"]);
    }
}

fn words_of_report(scratch: &Scratch) -> String {
    Vec::from_iter(hpprof(scratch, "report run").stdout.split_whitespace()).join(" ")
}

/// Measures `names/host.c` with `old_code` in its library, and `new_code` in what may replace that.
fn measure_host(build_id: &str, action: &str) -> Scratch {
    let scratch = Scratch::new();
    let [old, new] = ["-DNAME=old_code", "-DNAME=new_code"].map(|name| {
        let plugin = Fixture::new("names/plugin.c").shared_library();
        plugin
            .flags([name, &format!("-Wl,--build-id={build_id}")])
            .build()
    });
    scratch.copy(&old, "libplugin.so");
    scratch.copy(&old, "old/libplugin.so");
    scratch.copy(&new, "new.so");
    let host = Fixture::new("names/host.c").flag("-ldl").build();
    // At this rate the first sample comes after the library has been loaded and replaced.
    scratch
        .hprun()
        .args(["-e", "CPUTIME@f100", "-o", "run"])
        .arg(host)
        .arg(action)
        .run()
        .success();
    scratch
}

fn a_library_that_is_replaced_while_it_runs_lends_no_names() {
    for build_id in ["sha1", "none"] {
        let scratch = measure_host(build_id, "replace");
        assert!(hottest(&scratch).starts_with("libplugin.so+0x"));
        assert_has(
            &words_of_report(&scratch),
            &["libplugin.so changed since the run"],
        );
        let rows = Rows::of(hpprof(
            &scratch,
            "report -v flat -f json --search-path old run",
        ));
        assert_eq!(rows.names()[0], "old_code");
    }
}

fn a_renamed_binary_is_found() {
    for build_id in ["sha1", "none"] {
        assert_eq!(hottest(&measure_host(build_id, "rename")), "old_code");
    }
}

fn a_library_with_no_path_keeps_its_names_or_says_why_not() {
    let scratch = measure_host("sha1", "memory");
    assert_eq!(hottest(&scratch), "old_code");
    let scratch = measure_host("sha1", "memory-closed");
    assert_has(&words_of_report(&scratch), &["loaded from memory"]);
    let rows = Rows::of(hpprof(
        &scratch,
        "report -v flat -f json --search-path old run",
    ));
    assert_eq!(rows.names()[0], "old_code");
}

fn sources_are_found_by_paths_that_do_not_open_as_written() {
    for script in [
        "mkdir gone; cd gone; gcc -O2 -g -o ../app ../small.c; cd ..; rmdir gone",
        "gcc -O2 -g -ffile-prefix-map=$PWD=. -o app small.c",
    ] {
        let scratch = measure_build("", script);
        assert_has(
            &hpprof(&scratch, "annotate inner run").stdout,
            &["/* hot line */"],
        );
    }
}

fn a_missing_name_has_its_true_reason() {
    let stale =
        "gcc -O0 -g -o app.dbg small.c; objcopy --strip-all --add-gnu-debuglink=app.dbg app";
    assert_has(
        &words_of_report(&measure_build("", stale)),
        &["app.dbg is of another build"],
    );
    let scratch = measure_build("-gsplit-dwarf", "rm small.dwo");
    assert_has(&words_of_report(&scratch), &["small.dwo is missing"]);
    scratch.write("build/app", "#!/bin/sh\n");
    assert_has(
        &words_of_report(&scratch),
        &["app cannot be read", "app is no ELF file"],
    );
    hpprof(&scratch, "merge run").success();
    assert_has(
        &hpprof(&scratch, "report run.hpprof").stdout,
        &["no ELF file"],
    );
}
