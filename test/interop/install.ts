// Runs once before the interop tests: they take the Java client from Maven's local repository, as its users do.
import { CHECK_AND_LIST, inCheckout, maven, onJava17, source } from './java.ts'
import { buildPlugin } from './plugin-build.ts'

async function installClient() {
  await maven(inCheckout('java'), ['install', '-Dmaven.test.skip', '-Dspotless.check.skip'], onJava17())
  await maven(source(''), ['compile', ...CHECK_AND_LIST])
}

export async function setup() {
  await Promise.all([installClient(), buildPlugin(onJava17())])
}
