/// <reference types="node" preserve="true" />
export { bungeeGuardForwarding } from './bungeeguard-forwarding.ts'
export { listPlayers, type Profile, pinPlayers } from './online-players.ts'
export { playerTransport } from './player-transport.ts'
export type { MinecraftServer } from './server.ts'
export { velocityForwarding } from './velocity-forwarding.ts'
