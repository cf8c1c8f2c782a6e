/* The emulated boards have 4 MiB for code and 4 MiB for data, whose top half a megabyte is stack. */
MEMORY {
  flash (rx) : ORIGIN = FLASH_ORIGIN, LENGTH = 4096K
  ram (rw) : ORIGIN = RAM_ORIGIN, LENGTH = 3584K
}
ENTRY(start)
stack_top = RAM_ORIGIN + 4096K;

SECTIONS {
  .text : { KEEP(*(.start)) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) } > flash
  .ARM.exidx : { *(.ARM.exidx*) } > flash
  .data : { *(.data .data.* .sdata .sdata.*) } > ram
  .bss : { *(.bss .bss.* .sbss .sbss.* COMMON) } > ram
  .tbss : { thread_data = .; *(.tbss .tbss.*) } > ram
}
