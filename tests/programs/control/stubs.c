/* Stands in for HPCToolkit's libhpctoolkit.so, whose functions do nothing. */
void hpctoolkit_sampling_start(void) {}
void hpctoolkit_sampling_stop(void) {}
int hpctoolkit_sampling_is_active(void) { return 0; }
