/* The barrier keeps its frame on the stack. */
void call_back(void (*function)(void)) {
    function();
    __asm__ volatile("");
}
