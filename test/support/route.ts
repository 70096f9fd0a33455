import { onTestFinished } from 'vitest'
import { forwarder } from './forwarder.ts'

/** A forwarder for one test. `bytesDown` is all that it has carried toward its callers. */
export async function route(port) {
  const chunksDown = []
  const path = await forwarder(port, (chunk) => chunksDown.push(chunk))
  onTestFinished(path.close)
  return { ...path, bytesDown: () => Buffer.concat(chunksDown) }
}
