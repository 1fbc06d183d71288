#!/bin/sh
# Runs the named programs bare and under hprun, and checks each profile. The Makefile sets the variables.
set -u

results=$BUILD/results
passed=0
failed=0
skipped=0

# launch PROGRAM COMMAND...
launch() {
    launcher=
    [ "$1" != mpi ] || launcher=$MPIEXEC
    shift
    # shellcheck disable=SC2086 # The launcher comes with its options.
    $launcher "$@" </dev/null
}

# check_bare PROGRAM FOLDER: tells a fault of the compiler or launcher from one of hprun.
check_bare() {
    launch "$1" "$BUILD/$1" >"$2/stdout" || { echo "it fails without hprun, with status $?"; return 1; }
    sort "$2/stdout" >"$results/$1.expected"
}

# check_measured PROGRAM FOLDER EVENT [-t]
check_measured() {
    launch "$1" "$HPRUN" ${4:+"$4"} -e "$3@f1000" -o "$2/profile" "$BUILD/$1" >"$2/stdout" ||
        { echo "it ended with status $?"; return 1; }
    [ "$(sort "$2/stdout")" = "$(cat "$results/$1.expected")" ] ||
        { echo "its output differs from the run without hprun"; return 1; }
    "$HPPROF" info --json "$2/profile" >"$2/info.json" || return
    "$HPPROF" export --format folded --internals "$2/profile" >"$2/folded" || return
    [ -z "${4-}" ] || "$HPPROF" export --format perfetto -o "$2/trace" "$2/profile" || return
    awk -v event="$3" -f check.awk "$2/stdout" "$2/info.json" "$2/folded"
}

# run CHECK PROGRAM [EVENT [-t]]
run() {
    folder=$results/$2-${3-bare}${4-}
    mkdir -p "$folder"
    # The name comes first, so that a run that hangs can be told.
    printf '%-13s %-16s ' "$2" "${3-without hprun} ${4-}"
    if "$1" "$2" "$folder" "${3-}" "${4-}" >"$folder/log" 2>&1; then
        echo ok
        passed=$((passed + 1))
    else
        echo "FAILED, see $folder"
        awk '{ print "    " $0 }' "$folder/log"
        failed=$((failed + 1))
        return 1
    fi
}

for command in "$HPRUN" "$HPPROF"; do
    command -v "$command" >/dev/null || {
        echo "$command is missing: put it on PATH, or run make HPRUN=/path/to/hprun HPPROF=/path/to/hpprof" >&2
        exit 2
    }
done

rm -rf "$results"
for program; do
    run check_bare "$program" || continue
    for event in $EVENTS; do
        [ "$TRACE" = yes ] || run check_measured "$program" "$event"
        [ "$TRACE" = no ] || run check_measured "$program" "$event" -t
    done
done
for program in $LEFT_OUT; do
    printf '%-30s skipped: its compiler is missing (set MPICC, FC or CXX)\n' "$program"
    skipped=$((skipped + 1))
done

echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ]
