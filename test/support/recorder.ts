/** A logger that keeps what it is told. */
export function recorder() {
  const lines = []
  const errors = []
  const at = (level) => (line, error) => {
    lines.push(`${level}: ${line}`)
    if (error) errors.push(error)
  }
  const has = (text) => lines.some((line) => line.includes(text))
  return { lines, errors, has, debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') }
}
