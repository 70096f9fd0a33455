import { closeSync, openSync } from 'node:fs'
import { devNull } from 'node:os'
import { isOutOfFiles } from '../../base/errors.ts'
import { type Logger, QuietLog } from '../../base/logger.ts'
import { PluginFrames } from '../../protocol/frames.ts'
import { BUILT_IN_IDS, type PacketIds } from '../../protocol/versions.ts'
import type { Envelope } from '../../relay/envelope.ts'
import type { BackendRouter } from '../pipes/backends.ts'
import { Copier } from './fair-queue.ts'
import { Flusher } from './flusher.ts'
import { DEFAULT_LIMITS, type Limits } from './limits.ts'
import { Memory } from './memory.ts'
import { Players } from './players.ts'

/** The program in front of the relay. */
export type ProxyKind = 'velocity' | 'bungeecord' | 'gate'

/** Keep-alive frees the connections of a machine that vanished. Half-open lets each direction finish by itself. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000, allowHalfOpen: true }

/** The settings and totals that all of an edge's backends and passages go by. */
export class ProxyContext {
  readonly router: BackendRouter
  readonly log: QuietLog
  proxy: ProxyKind = 'velocity'
  limits: Limits = DEFAULT_LIMITS
  protocols: ReadonlyMap<number, PacketIds> = BUILT_IN_IDS
  readonly memory = new Memory(() => this.limits.totalReadAheadBytes)
  readonly players = new Players()
  readonly flusher = new Flusher()
  readonly copier = new Copier()
  outOfFilesAt = -Infinity
  readonly #frames = new WeakMap<Envelope, PluginFrames>()

  constructor(router: BackendRouter, logger: Logger) {
    this.router = router
    this.log = new QuietLog(logger)
  }

  /** A message is encoded once, however many backends it goes to and however long it waits. */
  framesOf(envelope: Envelope): PluginFrames {
    let frames = this.#frames.get(envelope)
    if (!frames) {
      frames = new PluginFrames(envelope.channel, envelope.data)
      this.#frames.set(envelope, frames)
    }
    return frames
  }

  /** After a kick, BungeeCord tries its next lobby only if the text has "outdated" in it. The others always do. */
  withFallback(reason: string): string {
    return this.proxy === 'bungeecord' ? `${reason} (This route is closed or outdated.)` : reason
  }

  /** With no descriptor left, Node closes new connections and says nothing. So this looks after each one that is taken. */
  checkFilesLeft(): void {
    try {
      closeSync(openSync(devNull, 'r'))
    } catch (error) {
      if (isOutOfFiles(error)) this.reportOutOfFiles()
    }
  }

  reportOutOfFiles(): void {
    this.outOfFilesAt = performance.now()
    const fix = 'Each player takes two. Raise the limit on open files: ulimit -n, or LimitNOFILE under systemd'
    this.log.warn('files', `The relay is out of file descriptors, so new connections fail. ${fix}`)
  }
}
