name: s_asm
