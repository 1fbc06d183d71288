# Prints the CPU seconds that it spends in each of two functions.
cpu_seconds() = ccall(:clock, Clong, ()) / 1e6

@noinline function sweep!(b, a)
    @inbounds for i in 2:length(a)-1
        b[i] = 0.25a[i-1] + 0.5a[i] + 0.25a[i+1]
    end
end

@noinline function damp!(b, a)
    @inbounds for i in eachindex(a)
        b[i] = sqrt(a[i]) / 3
    end
end

function spend(kernel!::F, seconds) where {F}
    a, b = rand(100_000), zeros(100_000)
    kernel!(b, a) # Compiles it.
    start = cpu_seconds()
    while cpu_seconds() - start < seconds
        # Reading the clock is a system call, which must not count.
        for _ in 1:100
            kernel!(b, a)
        end
    end
    println(nameof(kernel!), " ", cpu_seconds() - start)
end

spend(sweep!, 1.5)
spend(damp!, 0.5)
