#!/bin/sh
# A shell script that runs one program in a pipeline and then becomes another.
serial=$(dirname "$0")/serial
"$serial" | cat
exec "$serial"
