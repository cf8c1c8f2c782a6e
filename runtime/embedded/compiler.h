// What the code asks of the firmware's compiler, whatever its flags.
#ifndef CODEGEN_EMBEDDED_COMPILER_H
#define CODEGEN_EMBEDDED_COMPILER_H

// Under -std=c99 GCC would not fuse a multiplication with an addition. It would also turn short
// loops into calls of memcpy and memset, which small C libraries do a byte at a time.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=fast", "no-tree-loop-distribute-patterns")
#endif

#endif
