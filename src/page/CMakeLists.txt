trainprof_module(page USES report)
