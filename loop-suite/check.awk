# Compares a profile with what its program printed (see loop.h), and prints each difference.
#
#     awk -v event=EVENT -f check.awk STDOUT INFO_JSON FOLDED

BEGIN {
    SHARE_TOLERANCE_POINTS = 8
    TIME_TOLERANCE = 0.15
}

FILENAME == ARGV[1] && $1 == "seconds" { expected[$3] += $2; expected_total += $2 }
FILENAME == ARGV[1] && $1 == "threads" { expected_threads += $2 }
FILENAME == ARGV[1] && $1 == "ranks" { expected_ranks = $2 }

FILENAME == ARGV[2] {
    gsub(/[ \t]/, "")
    count = split($0, members, /[][{},]/)
    for (i = 1; i <= count; i++) {
        if (members[i] ~ /^"tid":/) in_thread = 1
        if (members[i] ~ /^"rank":[0-9]/ && !seen[members[i]]++) ranks++
        if (members[i] ~ /^"samples":/ && in_thread) {
            threads += (members[i] !~ /:0$/)
            in_thread = 0
        }
    }
}

# Only whole stacks count.
FILENAME == ARGV[3] && !/^\[partial\]/ {
    value = $NF
    sub(/ [0-9]+$/, "")
    for (path in expected) {
        if (passes_through($0, path)) {
            measured[path] += value
            measured_total += value
        }
    }
}

# A frame may add a Fortran module before the name, or C++ parameters after it.
function passes_through(stack, path,    frames, names, depth, length_of_path, found, level) {
    depth = split(stack, frames, ";")
    length_of_path = split(path, names, ";")
    for (level = 1; level <= depth && found < length_of_path; level++) {
        found += (frames[level] ~ ("(^|::)" names[found + 1] "($|[(])"))
    }
    return found == length_of_path
}

function fail(message) {
    print message
    failed = 1
}

function differ(a, b, tolerance) {
    return a - b > tolerance || b - a > tolerance
}

END {
    if (!measured_total) {
        print "no whole stack reaches the program's loops"
        exit 1
    }
    for (path in expected) {
        share = 100 * measured[path] / measured_total
        expected_share = 100 * expected[path] / expected_total
        if (differ(share, expected_share, SHARE_TOLERANCE_POINTS))
            fail(sprintf("%s has %.0f%% of the loops, not %.0f%%", path, share, expected_share))
    }
    seconds = measured_total / 1e6
    if (toupper(event) == "CPUTIME" && differ(seconds, expected_total, TIME_TOLERANCE * expected_total))
        fail(sprintf("the loops took %.3f s, not %.3f s", seconds, expected_total))
    if (threads < expected_threads)
        fail(sprintf("%d threads have samples, not %d", threads, expected_threads))
    if (expected_ranks && ranks != expected_ranks)
        fail(sprintf("the profile has %d ranks, not %d", ranks, expected_ranks))
    exit failed
}
