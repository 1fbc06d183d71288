// Converts from several character sets in turn. libc unloads the module of each by itself, and
// loads the next one at the same address.
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "burn.h"

static char input[100000], output[400000];

static void convert(const char *from) {
    iconv_t conversion = iconv_open("UTF-8", from);
    if (conversion == (iconv_t)-1)
        exit(1);
    FOR_SECONDS(0.02) {
        char *in = input, *out = output;
        size_t in_left = sizeof input, out_left = sizeof output;
        iconv(conversion, &in, &in_left, &out, &out_left);
    }
    iconv_close(conversion);
}

int main(int argc, char **argv) {
    memset(input, 'a', sizeof input);
    for (int i = 0; i < 3 * (argc - 1); i++)
        convert(argv[1 + i % (argc - 1)]);
    return 0;
}
