package serve

import (
	"debug/elf"
	"runtime/debug"
	"syscall"
)

// shedStartUp gives back the memory that only start-up needed. Most of it is pages of
// the program's own file, which Kubernetes' and CEL's packages touch once as they
// register their types. The kernel maps again whatever is used later.
func shedStartUp() {
	debug.FreeOSMemory()
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer program.Close()
	for _, segment := range program.Progs {
		// Only such a segment is certain to be at this address, and to equal the file.
		if program.Type == elf.ET_EXEC && segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, uintptr(segment.Vaddr), uintptr(segment.Filesz), syscall.MADV_DONTNEED)
		}
	}
}
