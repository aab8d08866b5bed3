name: g_asm
