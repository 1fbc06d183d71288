/* Needs no header, so that it builds for any C library and word size. */
int puts(const char *text);

int main(void) {
    puts("hello");
    return 7;
}
