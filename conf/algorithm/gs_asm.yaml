name: gs_asm
