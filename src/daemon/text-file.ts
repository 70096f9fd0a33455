import { readFileSync, statSync } from 'node:fs'
import { getSystemErrorMap } from 'node:util'
import { CraftbusError, reasonOf } from '../base/errors.ts'

/** Of a config, a proxy's own config, a token or a certificate. */
const MAX_TEXT_BYTES = 16 * 2 ** 20

/** A device or a pipe may never end, or never answer, so only a plain file is read. */
export function readWhole(path: string, maxBytes: number): Buffer {
  const stats = statSync(path)
  if (!stats.isFile() && !stats.isDirectory()) throw new Error('it is not a plain file')
  if (stats.size > maxBytes) throw new Error(`it is over ${maxBytes / 2 ** 20} MiB`)
  return readFileSync(path)
}

/** Drops a byte order mark. */
export function readText(path: string): string {
  return new TextDecoder().decode(readWhole(path, MAX_TEXT_BYTES))
}

export function readConfigText(path: string, ifMissing = ''): string {
  try {
    return readText(path)
  } catch (cause) {
    const missing = (cause as NodeJS.ErrnoException).code === 'ENOENT'
    const why = missing ? `there is no such file${ifMissing}` : reasonOf(cause)
    throw new CraftbusError('INVALID_CONFIG', `Cannot read ${path}: ${why}`)
  }
}

/** The error leaves out the path, which by a slip may be the secret itself. */
export function readSecretText(path: string): string {
  try {
    return readText(path)
  } catch (cause) {
    const { code, errno = 0 } = cause as NodeJS.ErrnoException
    const why = getSystemErrorMap().get(errno)?.[1] ?? code ?? reasonOf(cause)
    throw new CraftbusError(
      'INVALID_CONFIG',
      `cannot read the file that it names: ${why}. Paths start from this file's folder`,
    )
  }
}

/** For a line that a parser has refused: the cause, if it lies in how the file was saved or pasted. */
export function savingHint(file: string, line: string): string | undefined {
  if (file.includes('\0')) return 'the file is not UTF-8. Save it as UTF-8'
  if (/\r./.test(line)) return 'its lines end in a lone carriage return. Save it with Unix or Windows line ends'
  if (line.startsWith('```')) return 'a Markdown code fence was pasted in. Remove it'
  if (/^[^#]*[“”‘’]/.test(line)) return 'it has curly quotes. Use straight ones (")'
  if (/^[^#]*\u00a0/.test(line)) return 'it has a no-break space. Use a plain one'
  return undefined
}
