/* Arm's MPS2 board with a Cortex-M4, cut down to what smitap promises to fit. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 96K
  RAM : ORIGIN = 0x20000000, LENGTH = 16K
}
