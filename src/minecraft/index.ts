/// <reference types="node" preserve="true" />
export { bungeeGuardForwarding } from './bungeeguard-forwarding.ts'
export { pinPlayers } from './pin-players.ts'
export { playerTransport } from './player-transport.ts'
export type { MinecraftServer } from './server.ts'
export { velocityForwarding } from './velocity-forwarding.ts'
