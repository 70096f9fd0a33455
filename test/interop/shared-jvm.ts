import { afterAll, beforeAll } from 'vitest'
import { CHANNEL } from '../support/basics.ts'
import { startJvm } from './java-members.ts'

/** One JVM for a test file. Returns the function that opens a member in it. */
export function javaMembers() {
  let jvm
  beforeAll(async () => {
    jvm = await startJvm()
  }, 600_000)
  afterAll(() => jvm?.kill())
  return (options) => jvm.open({ channel: CHANNEL, ...options })
}
