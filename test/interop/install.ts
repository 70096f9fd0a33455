// Runs once before the interop tests: they take the Java client from Maven's local repository, as its users do.
import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { BUILD_CLASS_PATH, inCheckout, maven, onJava17, source } from './java.ts'

const CHECK_AND_LIST = ['spotless:check', BUILD_CLASS_PATH, '-Dmdep.outputFile=target/classpath']

async function installClient() {
  await maven(inCheckout('java'), ['install', '-Dmaven.test.skip', '-Dspotless.check.skip'], onJava17())
  await maven(source(''), ['compile', ...CHECK_AND_LIST])
}

export async function buildPlugin() {
  await promisify(execFile)('npm', ['run', 'build:plugin', '--', ...CHECK_AND_LIST], {
    cwd: inCheckout(''),
    env: onJava17(),
  })
}

export async function setup() {
  await Promise.all([installClient(), buildPlugin()])
}
