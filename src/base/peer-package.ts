import { createRequire } from 'node:module'
import { CraftbusError } from './errors.ts'

/** Loads an optional peer only when it is used, so that importing craftbus never needs it. */
export function requirePeer<Module>(name: string, usedBy: string): Module {
  const require = createRequire(import.meta.url)
  try {
    require.resolve(name)
  } catch (cause) {
    throw new CraftbusError('MISSING_PEER', `${usedBy} needs the package ${name}. Run: npm install ${name}`, { cause })
  }
  return require(name)
}
