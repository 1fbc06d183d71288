//! Which module an address is taken to lie in.

use crate::support::*;

tests![code_between_segments_is_no_part_of_the_module];

fn code_between_segments_is_no_part_of_the_module() {
    let with_gaps = || Fixture::new("modules/in_a_gap.c").flag("-Wl,-z,max-page-size=0x200000");
    let program = with_gaps().flag(program_source("modules/main.c"));
    let with_library = Fixture::new("modules/main.c").flag(with_gaps().shared_library().build());
    for program in [program, with_library] {
        let scratch = Scratch::new();
        let mut hprun = scratch.hprun();
        hprun.args(["-e", "CPUTIME@f1000"]).arg(program.build());
        hprun.unprivileged().run().success();
        let folded = scratch.profile().folded();
        folded.assert_share("own_code", 50.0, 20.0);
        folded.assert_share("[generated code]", 50.0, 20.0);
    }
}
