/* Lets source that was written for hpcrun build without HPCToolkit, and without -lhpctoolkit. */
#ifndef HPRUN_HPCTOOLKIT_H
#define HPRUN_HPCTOOLKIT_H

#include "hprun.h"

#define hpctoolkit_sampling_start hprun_sampling_start
#define hpctoolkit_sampling_stop hprun_sampling_stop
#define hpctoolkit_sampling_is_active hprun_sampling_is_active

#endif
