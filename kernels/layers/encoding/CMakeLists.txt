target_sources(kernels PRIVATE
  cache.c cpu.c float4.c global_scale.c lost_blocks.c measure.c patches.c plan.c quant.c source.c
  swizzle.c)
