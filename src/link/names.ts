export const MAX_NAME_LENGTH = 64
/** Of a server, a service or a fleet's member. */
export const NAME = /^(?!\s)\P{Cc}{1,64}$/u

/** In a pattern, `*` stands for any text. */
export function matches(pattern: string, name: string): boolean {
  const [first = '', ...rest] = pattern.split('*')
  const last = rest.pop()
  if (last === undefined) return name === pattern
  let at = first.length
  for (const part of rest) {
    at = name.indexOf(part, at)
    if (at < 0) return false
    at += part.length
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length
}
