"""Workers, publishers and routers."""
