package redisguard.spring;

import java.lang.reflect.Method;
import java.lang.reflect.UndeclaredThrowableException;
import org.aopalliance.intercept.MethodInvocation;
import org.springframework.aop.ProxyMethodInvocation;
import org.springframework.aop.framework.AopProxyUtils;
import org.springframework.aop.interceptor.ExposeInvocationInterceptor;
import org.springframework.aop.support.AopUtils;

/** Calls an intercepted method. */
public final class Invocations {
  private Invocations() {}

  /** On any thread and as often as needed, through the advice that is left. */
  public static Object proceed(MethodInvocation invocation, Object... arguments) throws Exception {
    try {
      MethodInvocation copy = ((ProxyMethodInvocation) invocation).invocableClone(arguments);
      // Aspects find their join point in a thread-local.
      return ExposeInvocationInterceptor.INSTANCE.invoke(copy);
    } catch (Exception | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new UndeclaredThrowableException(e);
    }
  }

  public static Class<?> targetClass(MethodInvocation invocation) {
    return AopProxyUtils.ultimateTargetClass(invocation.getThis());
  }

  /** The one that has the annotations and the parameters' names. */
  public static Method method(MethodInvocation invocation) {
    return AopUtils.getMostSpecificMethod(invocation.getMethod(), targetClass(invocation));
  }
}
