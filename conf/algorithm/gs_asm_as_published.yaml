name: gs_asm_as_published
