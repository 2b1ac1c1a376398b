# Usage: julia xoshiro.jl COUNT
# For each line of input, which names some work, fills COUNT elements in place with Julia's default
# generator, and prints the seconds that took.
using Random

const COUNT = parse(Int, ARGS[1])
const MEMORY = ones(UInt64, COUNT)
const RNG = Xoshiro(1)

# A plain Array, since only that has the vectorised methods.
array(T) = unsafe_wrap(Array, Ptr{T}(pointer(MEMORY)), COUNT)

const FILLS = Dict(
    "bits" => () -> rand!(RNG, array(UInt32)),
    "uniform" => () -> rand!(RNG, array(Float32)),
    "normal" => () -> randn!(RNG, array(Float32)),
    "float16 normal" => () -> randn!(RNG, array(Float16)),
    "float64 uniform" => () -> rand!(RNG, array(Float64)),
    "float64 normal" => () -> randn!(RNG, array(Float64)),
    "int32 uniform" => () -> rand!(RNG, array(Int32), Int32(0):Int32(31999)),
    "int64 uniform" => () -> rand!(RNG, array(Int64), 0:31999),
    "exponential" => () -> randexp!(RNG, array(Float32)),
)

foreach(fill -> fill(), values(FILLS)) # compiles them, and maps the pages
println(join(keys(FILLS), ","))
flush(stdout)
for work in eachline(stdin)
    println(@elapsed FILLS[work]())
    flush(stdout)
end
