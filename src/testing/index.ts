/// <reference types="node" preserve="true" />
export { type Faults, type MemoryBackend, MemoryNetwork, type MemoryService } from './memory-network.ts'
