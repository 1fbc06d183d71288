//! PAPI's presets. The kernel's generic events mean different things on different CPUs (its
//! `cache-misses` is the L3 on Intel, the L2 on Zen and the L1 on Arm), so each preset says what
//! counts it on each family. The choices follow PAPI's own table, `papi_events.csv`.

use super::catalog::fold;
use Family::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Any,
    /// Intel's cores that have an L3.
    Intel,
    /// Those of them up to Ice Lake.
    OlderIntel,
    Zen,
    Arm,
}

pub struct Preset {
    pub name: &'static str,
    /// The first that this machine can count serves. Names in capitals come from libpfm.
    pub definitions: &'static [(Family, &'static str)],
}

pub fn find(name: &str) -> Option<&'static Preset> {
    let folded = fold(name);
    PRESETS.iter().find(|preset| fold(preset.name) == folded)
}

const fn preset(name: &'static str, definitions: &'static [(Family, &'static str)]) -> Preset {
    Preset { name, definitions }
}

#[rustfmt::skip]
pub const PRESETS: &[Preset] = &[
    preset("PAPI_TOT_CYC", &[(Any, "cycles")]),
    preset("PAPI_REF_CYC", &[(Arm, "cnt_cycles"), (Any, "ref-cycles")]),
    preset("PAPI_TOT_INS", &[(Any, "instructions")]),
    preset("PAPI_BR_INS", &[
        (Intel, "branches"), (Zen, "branches"), (Arm, "br_retired"), (Arm, "br_pred"),
    ]),
    preset("PAPI_BR_MSP", &[(Arm, "br_mis_pred_retired"), (Any, "branch-misses")]),
    preset("PAPI_LD_INS", &[(Intel, "L1-dcache-loads"), (Arm, "ld_retired"), (Arm, "LD_SPEC")]),
    preset("PAPI_SR_INS", &[(Intel, "L1-dcache-stores"), (Arm, "st_retired"), (Arm, "ST_SPEC")]),

    preset("PAPI_L1_DCA", &[
        (Intel, "L1-dcache-loads+L1-dcache-stores"),
        (Zen, "LS_DISPATCH:LD_ST_DISPATCH:STORE_DISPATCH:LD_DISPATCH"),
        (Zen, "L1-dcache-loads"),
        (Arm, "l1d_cache"),
    ]),
    preset("PAPI_L1_DCR", &[(Intel, "L1-dcache-loads"), (Arm, "L1D_CACHE_RD")]),
    preset("PAPI_L1_DCW", &[(Intel, "L1-dcache-stores"), (Arm, "L1D_CACHE_WR")]),
    // Whatever its name says, the kernel's event counts the misses of stores too on these CPUs.
    preset("PAPI_L1_DCM", &[
        (OlderIntel, "L1-dcache-load-misses"),
        (Intel, "L1D:REPLACEMENT"),
        (Zen, "L1-dcache-load-misses"),
        (Arm, "l1d_cache_refill"),
    ]),
    preset("PAPI_L1_LDM", &[(Intel, "L2_RQSTS:ALL_DEMAND_DATA_RD"), (Arm, "L1D_CACHE_REFILL_RD")]),
    preset("PAPI_L1_STM", &[(Intel, "L2_RQSTS:ALL_RFO"), (Arm, "L1D_CACHE_REFILL_WR")]),
    preset("PAPI_L1_ICA", &[(Arm, "l1i_cache")]),
    preset("PAPI_L1_ICR", &[(Arm, "l1i_cache")]),
    preset("PAPI_L1_ICM", &[
        (Intel, "L2_RQSTS:ALL_CODE_RD"),
        (Intel, "L1-icache-load-misses"),
        (Zen, "REQUESTS_TO_L2_GROUP1:CACHEABLE_IC_READ"),
        (Arm, "l1i_cache_refill"),
    ]),
    preset("PAPI_L2_TCM", &[
        (Intel, "cache-references"), (Zen, "cache-misses"), (Arm, "l2d_cache_refill"),
    ]),
    // Zen's L3 counts for a group of cores, and knows no thread.
    preset("PAPI_L3_TCA", &[(Intel, "cache-references"), (Arm, "l3d_cache")]),
    preset("PAPI_L3_TCM", &[(Intel, "cache-misses"), (Arm, "l3d_cache_refill")]),
    preset("PAPI_L3_DCR", &[(Intel, "OFFCORE_REQUESTS:DEMAND_DATA_RD"), (Intel, "LLC-loads")]),
    preset("PAPI_L3_DCW", &[(Intel, "LLC-stores")]),
    preset("PAPI_L3_LDM", &[(Intel, "MEM_LOAD_RETIRED:L3_MISS"), (Intel, "LLC-load-misses")]),
    preset("PAPI_L3_STM", &[(Intel, "LLC-store-misses")]),

    // On Zen, PAPI counts the misses of the first TLB, which the kernel calls loads of the second.
    preset("PAPI_TLB_DM", &[
        (Intel, "dTLB-load-misses+dTLB-store-misses"), (Zen, "dTLB-loads"), (Arm, "l2d_tlb_refill"),
    ]),
    preset("PAPI_TLB_IM", &[
        (Intel, "iTLB-load-misses"), (Zen, "iTLB-loads+iTLB-load-misses"), (Arm, "l1i_tlb_refill"),
    ]),
    preset("PAPI_STL_ICY", &[
        (Intel, "IDQ_UOPS_NOT_DELIVERED:CYCLES_0_UOPS_DELIV_CORE"),
        (Zen, "INSTRUCTION_PIPE_STALL:IC_STALL_ANY"),
        (Arm, "stall_frontend+stall_backend"),
    ]),
    preset("PAPI_RES_STL", &[(Intel, "RESOURCE_STALLS:ANY"), (Arm, "stall_backend")]),

    // Intel counts instructions, and one that multiplies and adds as two. Each width is worth its
    // number of lanes. Arm counts scalable operations as if vectors had 128 bits: see `VL`.
    preset("PAPI_DP_OPS", &[
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE+2*FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE\
                 +4*FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE+8*FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE"),
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE+2*FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE\
                 +4*FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE"),
        (Zen, "RETIRED_SSE_AVX_OPERATIONS:DP_ADD_SUB_FLOPS:DP_MULT_FLOPS:DP_MULT_ADD_FLOPS\
               :DP_DIV_FLOPS"),
        (Arm, "FP_DP_FIXED_OPS_SPEC+VL*FP_DP_SCALE_OPS_SPEC"),
    ]),
    preset("PAPI_SP_OPS", &[
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_SINGLE+4*FP_ARITH_INST_RETIRED:128B_PACKED_SINGLE\
                 +8*FP_ARITH_INST_RETIRED:256B_PACKED_SINGLE+16*FP_ARITH_INST_RETIRED:512B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_SINGLE+4*FP_ARITH_INST_RETIRED:128B_PACKED_SINGLE\
                 +8*FP_ARITH_INST_RETIRED:256B_PACKED_SINGLE"),
        (Zen, "RETIRED_SSE_AVX_OPERATIONS:SP_ADD_SUB_FLOPS:SP_MULT_FLOPS:SP_MULT_ADD_FLOPS\
               :SP_DIV_FLOPS"),
        (Arm, "FP_SP_FIXED_OPS_SPEC+VL*FP_SP_SCALE_OPS_SPEC"),
    ]),
    // From Ice Lake on, libpfm joins no masks, but names the useful sets.
    preset("PAPI_FP_OPS", &[
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR+2*FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE\
                 +4*FP_ARITH_INST_RETIRED:4_FLOPS+8*FP_ARITH_INST_RETIRED:8_FLOPS\
                 +16*FP_ARITH_INST_RETIRED:512B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:SCALAR_SINGLE+2*FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE\
                 +4*FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE:128B_PACKED_SINGLE\
                 +8*FP_ARITH_INST_RETIRED:512B_PACKED_DOUBLE:256B_PACKED_SINGLE+16*FP_ARITH_INST_RETIRED:512B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:SCALAR_SINGLE+2*FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE\
                 +4*FP_ARITH_INST_RETIRED:256B_PACKED_DOUBLE:128B_PACKED_SINGLE+8*FP_ARITH_INST_RETIRED:256B_PACKED_SINGLE"),
        (Zen, "RETIRED_SSE_AVX_FLOPS:ANY"),
        (Zen, "RETIRED_SSE_AVX_OPERATIONS:DP_ADD_SUB_FLOPS:DP_MULT_FLOPS:DP_MULT_ADD_FLOPS\
               :DP_DIV_FLOPS:SP_ADD_SUB_FLOPS:SP_MULT_FLOPS:SP_MULT_ADD_FLOPS:SP_DIV_FLOPS"),
        (Arm, "FP_FIXED_OPS_SPEC+VL*FP_SCALE_OPS_SPEC"),
    ]),
    preset("PAPI_FP_INS", &[
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:SCALAR_SINGLE:128B_PACKED_DOUBLE:128B_PACKED_SINGLE\
                 :256B_PACKED_DOUBLE:256B_PACKED_SINGLE:512B_PACKED_DOUBLE:512B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR_DOUBLE:SCALAR_SINGLE:128B_PACKED_DOUBLE:128B_PACKED_SINGLE\
                 :256B_PACKED_DOUBLE:256B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:SCALAR+FP_ARITH_INST_RETIRED:VECTOR"),
        (Arm, "FP_SPEC"),
        (Arm, "FP_HP_SPEC+FP_SP_SPEC+FP_DP_SPEC"),
        (Arm, "VFP_SPEC"),
    ]),
    preset("PAPI_VEC_INS", &[
        (Intel, "FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE:128B_PACKED_SINGLE:256B_PACKED_DOUBLE\
                 :256B_PACKED_SINGLE:512B_PACKED_DOUBLE:512B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:128B_PACKED_DOUBLE:128B_PACKED_SINGLE:256B_PACKED_DOUBLE\
                 :256B_PACKED_SINGLE"),
        (Intel, "FP_ARITH_INST_RETIRED:VECTOR"),
        (Zen, "RETIRED_FP_OPS_BY_TYPE:VECTOR_ALL"),
        (Arm, "SIMD_INST_RETIRED"),
        (Arm, "SVE_INST_SPEC+ASE_INST_SPEC"),
        (Arm, "ASE_SPEC"),
    ]),
];
