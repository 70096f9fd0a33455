import { createHash } from 'node:crypto'
import { renameSync, rmSync, writeFileSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { deserialize, serialize } from 'node:v8'
import { reasonOf } from '../base/errors.ts'
import { type Logger, log } from '../base/logger.ts'
import { RESUME_MS } from '../protocol/link/control.ts'
import type { SavedRelay } from '../relay/relay.ts'
import { readWhole } from './text-file.ts'

/** Raise it whenever the shape of `State` changes. Another version's file costs one gap. */
const VERSION = 2
const DIGEST_BYTES = 32
/** Four times what the streams hold. */
const MAX_BYTES = 256 * 2 ** 20

export interface State extends SavedRelay {
  /** The channels on which the broker was given every message. */
  completeOnBroker: string[]
}

const digestOf = (body: Buffer): Buffer => createHash('sha256').update(body).digest()

/** Hands the streams from a relay that stops cleanly to the next. Anything wrong with it costs a gap, and no more. */
export class StateFile {
  readonly #path: string
  readonly #logger: Logger

  constructor(configPath: string, logger: Logger) {
    const folder = process.env.STATE_DIRECTORY?.split(':')[0] || dirname(configPath)
    this.#path = join(folder, `${basename(configPath, '.toml')}.state`)
    this.#logger = logger
  }

  /** Removes the file too, so that a relay which is killed later cannot be followed by this older state. */
  take(): State | undefined {
    try {
      const bytes = readWhole(this.#path, MAX_BYTES)
      rmSync(this.#path)
      const body = bytes.subarray(DIGEST_BYTES)
      if (!digestOf(body).equals(bytes.subarray(0, DIGEST_BYTES))) throw new Error('it is damaged')
      const { version, stoppedAt, saved } = deserialize(body) as {
        version: number
        stoppedAt: number
        saved: State
      }
      const downMs = Date.now() - stoppedAt
      if (version !== VERSION) throw new Error('it is from another version')
      if (downMs < 0 || downMs > RESUME_MS) throw new Error('it is not from the last minute')
      return { ...saved, now: saved.now + downMs }
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT')
        log(this.#logger, 'info', `Did not resume from ${this.#path}: ${reasonOf(error)}. Linked members get a gap`)
      return undefined
    }
  }

  /** Says now what would otherwise show only at the next stop. */
  checkWritable(): void {
    this.#write(Buffer.alloc(0), rmSync, 'Each restart will cost linked members a gap')
  }

  put(saved: State): void {
    const body = serialize({ version: VERSION, stoppedAt: Date.now(), saved })
    this.#write(
      Buffer.concat([digestOf(body), body]),
      (draft) => renameSync(draft, this.#path),
      'Linked members get a gap',
    )
  }

  #write(bytes: Buffer, finish: (draft: string) => void, effect: string): void {
    const draft = `${this.#path}.new`
    try {
      rmSync(draft, { force: true })
      // It holds the last minute's messages.
      writeFileSync(draft, bytes, { flag: 'wx', mode: 0o600 })
      finish(draft)
    } catch (error) {
      const fix = 'Let the relay write to that folder, or name another in STATE_DIRECTORY'
      log(
        this.#logger,
        'warn',
        `Cannot write ${this.#path} (${(error as NodeJS.ErrnoException).code}). ${effect}. ${fix}`,
      )
    }
  }
}
